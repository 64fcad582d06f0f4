"""Noticing that one rank's lines come from two processes, as when two jobs write one file."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from ...events import Event, EventList, Exit, Notice, Progress, Stack, StuckWork, WorkStatus, precedes
from ..sites import site_of
from ..steps import Steps
from .restarts import is_finish


class Twins(NamedTuple):
    """Two lines of one rank that no single process can have printed."""

    rank: int
    one: Event
    other: Event


def find_twins(events: EventList) -> Twins | None:
    seen: dict[tuple[int, object], tuple[object, Event]] = {}
    course = _Course(events)
    for event in events.only(StuckWork, WorkStatus, Stack, Exit):
        rank = event.rank if type(event) is Exit else event.speaker.rank
        if rank is None:
            continue
        for key, value in _held_once(event):
            known, earlier = seen.get((rank, key), (value, event))
            if known != value and not (key == "exception" and course.allows_both(rank, earlier, event)):
                return Twins(rank, earlier, event)
            seen[rank, key] = value, event if key == "exception" else earlier
    return None


class _Course:
    """A handler at module level prints a stack that starts at the entry point, just as a fatal one does."""

    def __init__(self, events: EventList) -> None:
        self._events = events

    def allows_both(self, rank: int, earlier: Event, later: Event) -> bool:
        return self._stepped_between(rank, earlier, later) or any(precedes(line, later) for line in self._finishes)

    def _stepped_between(self, rank: int, earlier: Event, later: Event) -> bool:
        if (steps := self._steps.get(rank)) is None:
            return False
        if earlier.origin.file != later.origin.file:
            return steps.advance_after(earlier) or steps.advance_after(later)
        return bool(steps.between(earlier.origin.file, earlier.origin.line or 0, later.origin.line or 0))

    @cached_property
    def _steps(self) -> dict[int | None, Steps]:
        lines: dict[int | None, list[Progress]] = defaultdict(list)
        for line in self._events.only(Progress):
            lines[line.speaker.local_rank if line.speaker.rank is None else line.speaker.rank].append(line)
        return {rank: Steps(each) for rank, each in lines.items()}

    @cached_property
    def _finishes(self) -> list[Event]:
        return [line for line in self._events.only(Notice, Progress) if is_finish(line)][:1]


def _held_once(event: Event) -> Iterator[tuple[object, object]]:
    """What a process has only one of."""
    speaker = event.speaker
    if type(event) is WorkStatus:
        if _stands_still(event):
            yield ("completed", speaker.group, speaker.group_id), event.last_completed
    elif type(event) is Exit:
        yield "pid", event.pid
    elif speaker.role != "summary" and event.origin.line is not None:
        # A snapshot has no lines. It gives the host's own name, where a log may give a pod's or an address.
        if (label := speaker.task if speaker.host is None else speaker.host) is not None:
            yield type(label), label
        if type(event) is Stack and _ends_the_process(event):
            yield "exception", event.exception


def _stands_still(status: WorkStatus) -> bool:
    """The counter does while a call hangs. Sends and receives move it too, but have numbers of their own."""
    return status.last_completed == status.seq_num - 1 and (status.speaker.group or status.speaker.group_id) is not None


def _ends_the_process(stack: Stack) -> bool:
    uncaught = stack.kind == "exception" and stack.whole and site_of(stack.frames).from_entry_point
    return uncaught and not stack.chained and stack.exception is not None
