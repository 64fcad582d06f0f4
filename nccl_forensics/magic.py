"""The words that follow `%%nccl_forensics`. A report's advice names the command's options, so these are the same."""

import argparse
import shlex
from typing import NoReturn

from IPython.core.error import UsageError

_USAGE = "%%nccl_forensics [PATH ...] [--source PATH] [--world-size N] [--ranks-per-node N] [--attempt N]"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """IPython shows this error in one line, with no traceback."""
        raise UsageError(f"{message}\nusage: {_USAGE}")


def read_options(line: str) -> argparse.Namespace:
    parser = _Parser(add_help=False)
    parser.add_argument("paths", nargs="*")
    parser.add_argument("--source", action="append")
    for option in ("--world-size", "--ranks-per-node", "--attempt"):
        parser.add_argument(option, type=int)
    try:
        words = shlex.split(line)
    except ValueError as error:
        parser.error(str(error))
    return parser.parse_intermixed_args(words)
