"""Where no Python can run, as on SIGTERM or in an abort, faulthandler still writes the stacks.

Its timer would also show a rank that holds the GIL, but it reads the frames of running threads, and so can crash a job.
"""

from __future__ import annotations

import contextlib
import faulthandler
import os
import re
import signal

from . import files


class LastStacks:
    def __init__(self, path: str) -> None:
        self._path, self._descriptor = path, os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o666)
        self._file = os.fstat(self._descriptor)
        if not faulthandler.is_enabled():
            faulthandler.enable(self._descriptor)
        if not _is_handled(signal.SIGTERM):
            faulthandler.register(signal.SIGTERM, self._descriptor, chain=True)

    def remove_if_empty(self) -> None:
        with contextlib.suppress(OSError):
            if not os.path.getsize(self._path):
                files.remove(self._path)

    def leave_to_the_parent(self) -> None:
        """A forked child's stacks would pass for the rank's. The handlers stay, as the job may have chained them."""
        with contextlib.suppress(OSError), open(os.devnull, "wb") as nowhere:
            if os.path.samestat(self._file, os.fstat(self._descriptor)):
                os.dup2(nowhere.fileno(), self._descriptor, inheritable=False)


def _is_handled(number: int) -> bool:
    """`signal.getsignal` does not show the job's own use of faulthandler."""
    with contextlib.suppress(OSError, IndexError), open("/proc/self/status", encoding="utf-8") as status:
        return bool(int(re.findall(r"SigCgt:\s*(\w+)", status.read())[0], 16) >> (number - 1) & 1)
    return signal.getsignal(number) != signal.SIG_DFL
