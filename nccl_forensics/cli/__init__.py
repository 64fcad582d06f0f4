"""The command line: arguments to calls, and errors to one line and an exit status."""

import gc
import io
import os
import sys

import typer

from ..reading import InputError
from . import console
from .commands import app

BAD_USAGE = 2
_INTERRUPTED = 130
_CLOSED_PIPE = 141
# Newer typer carries its own copy of click, so the class has no one name to import.
_UsageError = next(base for base in typer.BadParameter.__mro__ if base.__name__ == "UsageError")


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    # Collecting millions of events that are about to be freed with the process would cost seconds.
    gc.disable()
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def run(arguments: list[str]) -> int:
    command = typer.main.get_command(app)
    try:
        with command.make_context("nccl-forensics", arguments or ["--help"]) as context:
            command.invoke(context)
        sys.stdout.flush()
    except typer.Exit as exit:
        return exit.exit_code
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more at exit, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _CLOSED_PIPE
    except InputError as error:
        console.warn(str(error), error.help)
        return BAD_USAGE
    except OSError as error:
        console.warn(f"{error.filename or 'output'}: {error.strerror or error}")
        return BAD_USAGE
    except _UsageError as error:  # type: ignore[misc]
        console.warn(f"{error.format_message()} (see --help)")
        return BAD_USAGE
    return 0
