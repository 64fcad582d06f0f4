"""Running the job, and deciding when to report and when to stop."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from .job import Job
from .output import Output
from .recording import Recording

STOPPED = 124
_CANNOT_RUN, _NOT_FOUND = 126, 127
_MAIN = "import sys; del sys.path[0]; sys.path.append(sys.argv.pop(1)); from nccl_forensics.cli import main; main()"
"""Not `-m`, which would let the job's own modules stand in for ours."""
_POLL_S = 0.25
_ANSWERS_S = 2.5
"""For the other ranks to see the alarm and write their records."""
_OTHER_NODES_S = 5
_WITH_SOURCE_S, _WITHOUT_SOURCE_S = 30, 120


def run_job(command: list[str], folder: Path, stall_s: float, stops: bool, warn: Callable[[str], None]) -> int:
    """Returns the exit status."""

    def say(message: str) -> None:
        try:
            warn(message)
        except OSError:  # Python would try again as it exits, and put 120 in place of the job's status
            sys.stderr = open(os.devnull, "w")  # noqa: SIM115

    try:
        recording = Recording(folder)
        output = Output(recording.output_copy)
    except OSError as error:
        say(f"{folder}: {error.strerror}; the job runs unwatched")
        return _unwatched(command, say)
    try:
        job = Job(command, recording.folder, stall_s, output)
    except OSError as error:
        recording.leave()
        return _refused(command, error, say)
    return _Watch(job, recording, output, stall_s, stops, say).until_the_end()


def _unwatched(command: list[str], say: Callable[[str], None]) -> int:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and the job would inherit that
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        return _refused(command, error, say)


def _refused(command: list[str], error: OSError, say: Callable[[str], None]) -> int:
    say(f"{command[0]}: {error.strerror}")
    return _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN


class _Watch:
    def __init__(
        self, job: Job, recording: Recording, output: Output, stall_s: float, stops: bool, say: Callable[[str], None]
    ) -> None:
        self._job, self._recording, self._output = job, recording, output
        self._stall_s, self._stops, self._say = stall_s, stops, say
        self._stalled_at: float | None = None
        self._has_the_alarm = self._has_reported = False

    def until_the_end(self) -> int:
        recording = self._recording
        while (status := self._job.wait(_POLL_S)) is None:
            recording.beat()
            if self._stops and recording.has("stopped"):
                return self._stop()
            if not recording.is_stalled():
                self._forget_the_stall()
            elif self._has_stalled_for_good():
                self._on_a_stall()
        return self._stop() if self._stops and recording.has("stopped") else self._after(status)

    def _has_stalled_for_good(self) -> bool:
        if self._stalled_at is None:
            self._stalled_at, self._has_the_alarm = time.monotonic(), self._recording.claim("alarm")
        return time.monotonic() - self._stalled_at >= _ANSWERS_S

    def _on_a_stall(self) -> None:
        if self._stops:
            self._output.end_the_copy()  # what the job says from now on is our doing
            self._recording.claim("stopped")
        elif self._has_the_alarm and not self._has_reported:
            self._has_reported = True
            self._recording.claim("explained")
            self._report(f"ranks have waited {self._stall_s:g} s in a collective, and the job is left running")

    def _forget_the_stall(self) -> None:
        if self._has_the_alarm:
            self._recording.release("explained")
            self._recording.release("alarm")
        if self._has_reported and self._stalled_at:
            waited_s = time.monotonic() - self._stalled_at + self._stall_s
            self._say(f"the stall ended after {waited_s:.0f} s; a --stall above that would pass over such a pause")
        self._stalled_at, self._has_the_alarm, self._has_reported = None, False, False

    def _stop(self) -> int:
        self._output.end_the_copy()
        self._job.stop()
        self._job.let_signals_end_us()
        self._output.drain()
        if self._is_to_report():
            self._report(f"ranks had waited {self._stall_s:g} s in a collective, so the job was stopped")
        return STOPPED

    def _after(self, status: int) -> int:
        self._job.let_signals_end_us()
        is_stalled = self._recording.is_stalled()
        if status == 0 and not is_stalled:
            self._forget_the_stall()
        self._output.drain()
        self._recording.note_the_end(status)
        # Whoever ends a job that is well, or whose stall has been explained, needs no report.
        is_unexplained = is_stalled and self._stalled_at and not self._recording.has("explained")
        if (status and not self._job.was_signalled) or is_unexplained:
            if self._is_to_report():
                self._report(f"the job ended with status {status}")
        else:
            self._recording.leave()
        self._job.share_an_interrupt()
        return status

    def _is_to_report(self) -> bool:
        """The first node to end reports for all, once the others have had time to end too."""
        is_first = self._recording.claim("reported")
        self._recording.leave()
        deadline = time.monotonic() + _OTHER_NODES_S
        while is_first and time.monotonic() < deadline and self._recording.has_other_wrappers():
            time.sleep(_POLL_S)
        return is_first

    def _report(self, occasion: str) -> None:
        """In a process of its own, so that nothing in the analysis can end the wrapper."""
        folder = str(self._recording.folder)
        self._say(f"{occasion}. To see this again: nccl-forensics analyze {shlex.quote(folder)} --source .")
        analyze = [sys.executable, "-c", _MAIN, str(Path(__file__).parents[2]), "analyze"]
        # The job's folder may hold a data set of a million files, or no Python.
        for options, seconds in ((["--source", "."], _WITH_SOURCE_S), ([], _WITHOUT_SOURCE_S)):
            with (
                contextlib.suppress(OSError),
                subprocess.Popen(
                    [*analyze, *options, "--", folder], stdin=subprocess.DEVNULL, stdout=2, stderr=subprocess.DEVNULL
                ) as analysis,
            ):
                if self._await(analysis, seconds) in (0, 3):
                    return
        self._say(f"no report could be made from {folder}")

    def _await(self, analysis: "subprocess.Popen[bytes]", seconds: float) -> int | None:
        deadline = time.monotonic() + seconds
        while analysis.poll() is None and time.monotonic() < deadline:
            self._job.wait(0)
            time.sleep(0.05)
        analysis.kill()
        return analysis.returncode
