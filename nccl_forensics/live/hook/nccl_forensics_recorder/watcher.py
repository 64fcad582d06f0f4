"""The thread that waits for a process to become a rank or a loader's worker, and then watches it."""

from __future__ import annotations

import _thread
import atexit
import contextlib
import os
import sys
import time
from typing import Any

from . import files, groups
from .errors import Errors
from .files import Folder
from .loaders import Loaders
from .rank import POLL_S, Rank
from .stacks import described, stack_of_thread

_EAGER_POLL_S = 0.05
_EXIT_PATIENCE_S = 5


def start(recording: str, stall_s: float) -> Loaders:
    groups.turn_on_the_flight_recorder()
    process = Process(Folder(recording), stall_s)
    process.errors.watch_the_end()
    atexit.register(process.finish)
    os.register_at_fork(after_in_child=process.after_a_fork)
    process.watch()
    with contextlib.suppress(Exception):
        process.errors.watch_handlers()
    return process.loaders


class Process:
    """It may become a rank, or a loader's worker, or neither."""

    def __init__(self, folder: Folder, stall_s: float) -> None:
        self.folder, self.stall_s, self.errors, self.loaders = folder, stall_s, Errors(self.finish), Loaders()
        self.rank: Rank | None = None
        self.may_be_a_rank = True

    def watch(self) -> None:
        threading = sys.modules["threading"]
        self.main, self.lock, self.is_over = threading.main_thread().ident, _thread.allocate_lock(), False
        self._fetch: tuple[object, float] = (None, 0)
        # Not a threading.Thread, which a job that joins all its threads would wait for.
        _thread.start_new_thread(self._run, (self.lock,))

    def after_a_fork(self) -> None:
        with contextlib.suppress(Exception):
            self.may_be_a_rank = self.may_be_a_rank and groups.identity() is None and self.rank is None
            rank, self.rank = self.rank, None
            if rank and rank.last_stacks:
                rank.last_stacks.leave_to_the_parent()
            self.watch()
            self.main = _thread.get_ident()

    def _run(self, lock: Any) -> None:
        while not self.is_over:
            time.sleep(_EAGER_POLL_S if self.may_be_a_rank and not self.rank else POLL_S)
            with lock, contextlib.suppress(Exception):
                if not self.is_over:
                    self._look()

    def _look(self) -> None:
        with contextlib.suppress(Exception):
            self.loaders.install()
        if self.rank:
            self.rank.look()
        elif not self._join():
            self._look_as_a_worker()

    def _join(self) -> bool:
        identity = groups.identity() if self.may_be_a_rank else None
        if identity:
            self.rank = Rank(self, *identity)
            # A forked child of multiprocessing ends without atexit.
            if "multiprocessing.util" in sys.modules and _is_forked():
                sys.modules["multiprocessing.util"].Finalize(None, self.finish, exitpriority=-100)
        return identity is not None

    def _look_as_a_worker(self) -> None:
        """A worker leaves its stack for the rank while one batch takes long."""
        stack, fetch = stack_of_thread(self.main), _batch_being_fetched(self.main)
        if fetch != self._fetch[0]:
            if self._has_fetched_long():
                files.remove(self.folder.of_a_worker(os.getpid()))
            self._fetch = (fetch, time.monotonic())
        elif self._has_fetched_long():
            files.write(self.folder.of_a_worker(os.getpid()), described(stack))

    def _has_fetched_long(self) -> bool:
        return self._fetch[0] is not None and time.monotonic() - self._fetch[1] > self.stall_s / 2

    def finish(self) -> None:
        """The thread must be out of torch before the interpreter goes, or the process aborts."""
        is_locked = self.lock.acquire(timeout=_EXIT_PATIENCE_S)
        was_over, self.is_over = self.is_over, True
        with contextlib.suppress(Exception):
            if is_locked and not was_over and (self.rank or self._join()) and self.rank:
                self.rank.finish()
        if is_locked:
            self.lock.release()


def _is_forked() -> bool:
    return any(
        file.endswith("popen_fork.py") for frame in sys._current_frames() for file, _, _ in stack_of_thread(frame)
    )


def _batch_being_fetched(thread: int) -> object:
    frame = sys._current_frames().get(thread)
    while frame and frame.f_back:
        if frame.f_code.co_name == "fetch" and frame.f_back.f_code.co_name == "_worker_loop":
            return frame.f_back.f_locals.get("idx", 0)
        frame = frame.f_back
    return None
