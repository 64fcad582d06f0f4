"""The launch command and all that it starts."""

import contextlib
import os
import signal
import subprocess
import time
import uuid
from pathlib import Path

import psutil

from .output import Output
from .tee import ENDING_SIGNALS, PASSED_SIGNALS

_HOOK = Path(__file__).with_name("hook")
_TOKEN = "NCCL_FORENSICS_JOB"
_WITNESS_S = 0.1
"""A scheduler signals the processes of a job one by one."""
_GRACE_S = 3


class Job:
    def __init__(self, command: list[str], recording: Path, stall_s: float, output: Output) -> None:
        """Raises OSError if the command cannot be run."""
        self._output, self._token = output, uuid.uuid4().hex
        self._signals: list[int] = []
        self.was_signalled = False
        for number in PASSED_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup, which the job must inherit
                signal.signal(number, lambda number, frame: self._signals.append(number))
        for number in (signal.SIGWINCH, signal.SIGCONT):  # a suspended job is not told of a new size
            signal.signal(number, lambda number, frame: output.follow_the_window())
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # were it ignored, the exit status would be lost
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(filter(None, (str(_HOOK), os.environ.get("PYTHONPATH")))),
            "NCCL_FORENSICS_RECORDING": str(recording.absolute()),
            "NCCL_FORENSICS_STALL": str(stall_s),
            _TOKEN: self._token,
        }
        try:
            # It stays in this process group, and so keeps the terminal's input and Ctrl-Z.
            self._process = subprocess.Popen(
                command, env=environment, stdout=output.stdout, stderr=output.stderr, close_fds=False
            )
        finally:
            output.hand_over()

    def wait(self, seconds: float) -> int | None:
        """The exit status as a shell gives it, or None if the job still runs."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        self._pass_signals_on()
        status = self._process.returncode
        return status if status is None or status >= 0 else 128 - status

    def _pass_signals_on(self) -> None:
        """Not those that the job got as well: a second one would cut torchrun's shutdown short."""
        if not self._signals:
            return
        time.sleep(_WITNESS_S)
        signals, self._signals = self._signals, []
        self.was_signalled |= any(number in ENDING_SIGNALS for number in signals)
        seen = self._output.signals_seen()
        with contextlib.suppress(OSError):
            has_left_the_group = os.getpgid(self._process.pid) != os.getpgrp()  # as `timeout` does
            for number in (number for number in signals if has_left_the_group or number not in seen):
                self._process.send_signal(number)

    def let_signals_end_us(self) -> None:
        """There is no job left to pass them to."""
        for number in ENDING_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, signal.SIG_DFL)

    def share_an_interrupt(self) -> None:
        """A shell leaves its loop or script only if Ctrl-C killed the command, and not if that exited with 130."""
        if self._process.returncode == -signal.SIGINT:
            signal.raise_signal(signal.SIGINT)

    def stop(self) -> None:
        """A rank in a collective runs no handler, so some never end unless they are killed."""
        processes: set[psutil.Process] = set()
        for number in (signal.SIGTERM, signal.SIGKILL, signal.SIGKILL):  # the last, for those started meanwhile
            processes = self._processes(processes)
            for process in processes:
                with contextlib.suppress(psutil.Error):
                    process.send_signal(number)
            deadline = time.monotonic() + _GRACE_S
            while time.monotonic() < deadline and any(map(_runs, processes)):
                self.wait(0)
                time.sleep(0.05)

    def _processes(self, known: set[psutil.Process]) -> set[psutil.Process]:
        """torchrun gives each worker a session of its own, and an orphan is known only by its environment."""
        everyone = list(psutil.process_iter(["environ", "ppid"]))
        launcher = self._process.pid if self._process.poll() is None else None
        new = {
            each for each in everyone if each in known or each.pid == launcher or self._is_ours(each.info["environ"])
        }
        found: set[psutil.Process] = set()
        while new:
            found |= new
            parents = {each.pid for each in new}
            new = {each for each in everyone if each.info["ppid"] in parents} - found
        return found

    def _is_ours(self, environment: dict[str, str] | None) -> bool:
        return environment is not None and environment.get(_TOKEN) == self._token


def _runs(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
