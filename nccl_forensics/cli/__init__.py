"""The command line: arguments to calls, and errors to one line and an exit status."""

import gc
import io
import os
import sys

from ..reading import InputError
from . import console
from .commands import dispatch

BAD_USAGE = 2
_INTERRUPTED = 130
_CLOSED_PIPE = 141


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    # Collecting millions of events that are about to be freed with the process would cost seconds.
    gc.disable()
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def run(arguments: list[str]) -> int:
    try:
        if sys.stdout is None:  # started with `>&-`; a report can still go to --output
            sys.stdout = open(os.devnull, "w")  # noqa: SIM115
        status = dispatch(arguments)
        sys.stdout.flush()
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
    return status
