"""Setting aside the errors that a process, or the job, outlived.

A later step shows that, with one catch. A process that dies flushes its standard output, so its last steps can stand
after its traceback. They then come in one piece, and it does nothing more.
"""

from functools import cached_property

from ..events import Event, Progress, Stack, StuckWork, precedes
from .folding import Folder
from .model import Process
from .sites import site_of
from .steps import Steps

_STEPS_BEFORE_AN_ABORT = 5
_STEPS_OF_THE_JOB = 3


def set_aside_survived(folder: Folder) -> None:
    survival = _Survival(folder)
    for process in folder.attempt.processes:
        if process.error or process.faults or process.caught:
            survival.settle(process)


def failed_by_itself(process: Process) -> bool:
    """An uncaught exception ends Python with a positive code."""
    return process.exit is not None and (process.exit.exit_code or 0) > 0


def line_of(event: Event) -> tuple[str, int | None]:
    return event.origin.file, event.origin.line


def in_one_piece(event: Event, own: Steps, everyones: Steps) -> bool:
    """Whether no other process took a step among those that follow this line in its file."""
    following = own.between(event.origin.file, event.origin.line or 0)
    if not following:
        return False
    first, last = following[0].origin.line or 0, following[-1].origin.line or 0
    return len(everyones.between(event.origin.file, first, last)) < len(following)


class _Survival:
    def __init__(self, folder: Folder) -> None:
        self.folder, self.attempt = folder, folder.attempt

    def settle(self, process: Process) -> None:
        lines = set(map(line_of, self._outlived(process)))
        process.faults = [fault for fault in process.faults if not self._is_past(fault, process, lines)]
        if (error := process.error) and self._is_past(error, process, lines):
            process.error = None
            process.caught += [error] * (error.kind == "exception")
        elif process.caught and not self._is_past(process.caught[-1], process, lines):
            process.last_words = process.caught[-1]

    def _is_past(self, event: Event, process: Process, outlived_lines: set[tuple[str, int | None]]) -> bool:
        return line_of(event) in outlived_lines or self._job_went_on(event, process)

    def _outlived(self, process: Process) -> list[Stack]:
        """The tracebacks after which this very process took a step."""
        raised = self.folder.raised.get(process)
        if not raised:
            return []
        steps = Steps(self.folder.progress_of(process))
        outlived = [stack for stack in raised if steps.advance_after(stack)]
        if outlived and outlived[-1] is raised[-1] and self._may_have_died_of(raised[-1], process, steps):
            return _before_the_flush(outlived, steps)
        return outlived

    def _may_have_died_of(self, stack: Stack, process: Process, steps: Steps) -> bool:
        """Whether the steps after a process's last traceback may be old output."""
        if process.waits:
            return False
        whole_stack, flushed = site_of(stack.frames).from_entry_point, in_one_piece(stack, steps, self.folder.steps)
        if failed_by_itself(process):
            return whole_stack or flushed
        if process.stopped:
            # The launcher also stops ranks that are on their way out with the same error as the first to exit.
            return whole_stack and stack.exception in self._fatal_exceptions
        return whole_stack and flushed and self._seems_to_have_left(process)

    def _seems_to_have_left(self, process: Process) -> bool:
        """A process without a rank may itself be one of those that wait."""
        return self._anyone_failed or (process.rank is not None and self._anyone_waits)

    def _job_went_on(self, event: Event, process: Process) -> bool:
        """The weaker sign, for lines that may be anyone's, and for errors that the CPU runs ahead of."""
        # Under gradient accumulation its peers take some steps without it, so a rank's own lines come first.
        lines = process.progress or self.attempt.progress
        if event is process.error and process.rank is not None and self._aborted and not failed_by_itself(process):
            # A watchdog's abort flushes nothing, so steps before one were really taken after the error.
            return _steps_after(event, lines[-300:]) >= _STEPS_BEFORE_AN_ABORT
        if self._died(process):
            return False
        return _steps_after(event, lines[-40:]) >= _STEPS_OF_THE_JOB or self._finished_after(event, lines[-40:])

    def _died(self, process: Process) -> bool:
        if process.exit and process.exit.exit_code and not process.waits:
            return True
        if process.error is None:
            return False
        return process.rank is not None or (bool(self.attempt.exits) and not self._timed_out)

    def _finished_after(self, event: Event, lines: list[Progress]) -> bool:
        return not self.attempt.exits and any(line.activity == "finished" and precedes(event, line) for line in lines)

    @cached_property
    def _fatal_exceptions(self) -> set[str | None]:
        return {raised[-1].exception for process, raised in self.folder.raised.items() if failed_by_itself(process)}

    @cached_property
    def _anyone_failed(self) -> bool:
        return any(exit.exit_code != 0 for exit in self.attempt.exits)

    @cached_property
    def _anyone_waits(self) -> bool:
        return any(process.waits for process in self.attempt.processes)

    @cached_property
    def _aborted(self) -> bool:
        return any(work.timed_out for work in self.attempt.events.only(StuckWork))

    @cached_property
    def _timed_out(self) -> bool:
        return any(each.waits and each.wait.timeout_ms for each in self.attempt.ranks.values())


def _before_the_flush(stacks: list[Stack], steps: Steps) -> list[Stack]:
    """Those with a step between them and the last. Any step after the last may be old output."""
    end = stacks[-1].origin.line or 0
    return [stack for stack in stacks if steps.between(stack.origin.file, stack.origin.line or 0, end)]


def _steps_after(event: Event, lines: list[Progress]) -> int:
    return len({(line.epoch, line.step) for line in lines if precedes(event, line)} - {(None, None)})
