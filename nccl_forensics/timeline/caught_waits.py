"""Which of a process's timeouts and lost connections say where it ended up.

One that it caught, and trained on after, is no wait. The first of the others is, and what it raises later follows from
that. As in survival.py, steps after a traceback may be old output that a dying process flushed.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import TypeVar

from ..events import Echo, Event, Stack, StuckWork, precedes
from .calls import backend_of
from .folding import Folder
from .model import Process
from .sites import site_of
from .steps import Steps
from .survival import failed_by_itself, in_one_piece, line_of

_Kind = TypeVar("_Kind", bound=Event)


def keep_standing_waits(folder: Folder) -> None:
    if folder.attempt.progress:
        for process, reports in _Reports(folder).outlived().items():
            _forget(folder, process, reports)
    for process, signs in folder.waiting_signs.items():
        if _has_errors_of_its_own(process) and (timeout := next(filter(_is_a_collectives_timeout, signs), None)):
            _drop_consequences(folder, process, timeout)


def _has_errors_of_its_own(process: Process) -> bool:
    return process.rank is not None and bool(process.error or process.faults or process.caught)


class _Reports:
    """The errors of waits that a program can catch: tracebacks, and Gloo's messages, which a handler may only log."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._attempt = folder, folder.attempt
        reports = {process: self._of(process) for process in folder.waiting_signs}
        self._reports = {process: each for process, each in reports.items() if each}

    def outlived(self) -> dict[Process, list[Event]]:
        proven = {process: self._proven(process) for process in self._reports}
        witness = next((process for process, reports in proven.items() if reports), None)
        if witness is None and not self._job_goes_on:
            return {}
        return {process: reports or self._likely(process, witness) for process, reports in proven.items()}

    def _of(self, process: Process) -> list[Event]:
        """After the watchdog's timeout nothing is caught for long."""
        stacks, signs = self._folder.wait_stacks.get(process), self._folder.waiting_signs[process]
        if stacks is None and not _is_before_the_watchdog(signs[0], process):
            return []
        reports: Sequence[Event] = stacks or [sign for sign in signs if backend_of(sign) == "gloo"]
        return [each for each in reports if _is_before_the_watchdog(each, process)]

    def _proven(self, process: Process) -> list[Event]:
        steps = Steps(self._folder.progress_of(process))
        later = [*self._reports[process], *self._folder.raised.get(process, ()), *(w.event for w in process.waits)]
        return [each for each in self._reports[process] if self._is_proven(each, steps, later)]

    def _is_proven(self, report: Event, steps: Steps, failures: list[Event]) -> bool:
        """A flush is a process's last act, and no other process writes into the middle of it."""
        file, line = report.origin.file, report.origin.line or 0
        if not steps.between(file, line):
            return False
        last_failure = max(each.origin.line or 0 for each in failures if each.origin.file == file)
        return bool(steps.between(file, line, last_failure)) or not in_one_piece(report, steps, self._folder.steps)

    def _likely(self, process: Process, witness: Process | None) -> list[Event]:
        """The job is known to have gone on, so a caught error that steps follow is past too."""
        reports = self._reports[process][: -1 if failed_by_itself(process) else None]
        lines = self._folder.progress_of(process) or (
            self._folder.progress_of(witness) if witness else self._attempt.progress
        )
        steps = Steps(lines)
        return [each for each in reports if _was_caught(each) and steps.advance_after(each)]

    @cached_property
    def _job_goes_on(self) -> bool:
        """Whether steps stand before and after every report, and nothing else shows an end."""
        attempt, steps = self._attempt, self._folder.steps
        if attempt.kills or any(exit.exit_code != 0 for exit in attempt.exits) or StuckWork in attempt.events.types:
            return False
        return all(_was_caught(each) and _lies_amid(each, steps) for own in self._reports.values() for each in own)


def _is_before_the_watchdog(report: Event, process: Process) -> bool:
    return not process.waits or precedes(report, process.wait.event)


def _was_caught(report: Event) -> bool:
    return not (isinstance(report, Stack) and site_of(report.frames).from_entry_point)


def _lies_amid(report: Event, steps: Steps) -> bool:
    """Output that was held back until the process ended has no step before the report."""
    file, line = report.origin.file, report.origin.line or 0
    return bool(steps.between(file, 0, line)) and bool(steps.between(file, line))


def _forget(folder: Folder, process: Process, reports: list[Event]) -> None:
    if not (lines := set(map(line_of, reports))):
        return
    process.echoes = _outside(lines, process.echoes)
    folder.attempt.absentees = [each for each in folder.attempt.absentees if line_of(each[0]) not in lines]
    folder.waiting_signs[process] = _outside(lines, folder.waiting_signs[process])
    folder.wait_stacks[process] = _outside(lines, folder.wait_stacks[process])
    for by_process in (folder.waiting_signs, folder.wait_stacks):
        if not by_process[process]:
            del by_process[process]


def _outside(lines: set[tuple[str, int | None]], events: list[_Kind]) -> list[_Kind]:
    return [event for event in events if line_of(event) not in lines]


def _drop_consequences(folder: Folder, process: Process, timeout: Event) -> None:
    if process.error and process.error.kind == "exception" and _follows_from(folder, timeout, process.error):
        process.error = None
    process.caught = [stack for stack in process.caught if not _follows_from(folder, timeout, stack)]
    # The machine's own reports stand whenever they were printed.
    process.faults = [f for f in process.faults if f.pid is not None or not _follows_from(folder, timeout, f)]


def _is_a_collectives_timeout(sign: Event) -> bool:
    return isinstance(sign, Echo) and sign.kind == "timeout" and backend_of(sign) is not None


def _follows_from(folder: Folder, timeout: Event, event: Event) -> bool:
    """Whether it comes later, with no step of the job between the two."""
    one, other = timeout.origin, event.origin
    in_order = one.file == other.file and precedes(timeout, event)
    return in_order and not folder.steps.between(one.file, one.line or 0, other.line or 0)
