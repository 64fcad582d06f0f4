"""Where no Python can run, as in an abort or under a held GIL, faulthandler still writes the stacks."""

from __future__ import annotations

import _thread
import contextlib
import faulthandler
import functools
import os
import signal
from typing import Any

from . import files


class LastStacks:
    def __init__(self) -> None:
        self._path: str | None = None
        self._descriptor = -1
        self._has_the_timer, self._lock = True, _thread.allocate_lock()
        self._set_timer = faulthandler.dump_traceback_later

        @functools.wraps(self._set_timer)
        def dump_traceback_later(*arguments: Any, **keywords: Any) -> None:
            with self._lock:
                self._has_the_timer = False  # there is one to a process, and the job's own use comes first
            self._set_timer(*arguments, **keywords)

        faulthandler.dump_traceback_later = dump_traceback_later
        os.register_at_fork(
            before=self._before_a_fork, after_in_parent=self._lock.release, after_in_child=self._in_a_child
        )

    def open(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o666)
        self._path = path
        if not faulthandler.is_enabled():
            faulthandler.enable(self._descriptor)
        faulthandler.register(signal.SIGTERM, self._descriptor, chain=True)

    def unless_called_again_within(self, seconds: float) -> None:
        with self._lock:
            if self._path and self._has_the_timer:
                self._set_timer(seconds, file=self._descriptor)

    def forget(self) -> None:
        if self._path:
            os.ftruncate(self._descriptor, 0)

    def close(self) -> None:
        with self._lock:
            self._cancel_the_timer()
        if self._path and not os.fstat(self._descriptor).st_size:
            files.remove(self._path)

    def _cancel_the_timer(self) -> None:
        if self._path and self._has_the_timer:
            faulthandler.cancel_dump_traceback_later()

    def _before_a_fork(self) -> None:
        """The timer's thread would not come along, and the child would wait for it at its exit."""
        self._lock.acquire()
        self._cancel_the_timer()

    def _in_a_child(self) -> None:
        """Its stacks would be taken for the rank's. The handlers stay, since the job may have chained them."""
        self._lock.release()
        path, self._path = self._path, None
        if path:
            with contextlib.suppress(OSError), open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._descriptor, inheritable=False)
