"""Noticing that one rank's lines come from two processes, as when two jobs write one file."""

from collections.abc import Iterator
from typing import NamedTuple

from ...events import Event, EventList, Exit, Stack, StuckWork, WorkStatus
from ..sites import site_of


class Twins(NamedTuple):
    """Two lines of one rank that no single process can have printed."""

    rank: int
    one: Event
    other: Event


def find_twins(events: EventList) -> Twins | None:
    seen: dict[tuple[int, object], tuple[object, Event]] = {}
    for event in events.only(StuckWork, WorkStatus, Stack, Exit):
        rank = event.rank if type(event) is Exit else event.speaker.rank
        if rank is None:
            continue
        for key, value in _held_once(event):
            known, earlier = seen.setdefault((rank, key), (value, event))
            if known != value:
                return Twins(rank, earlier, event)
    return None


def _held_once(event: Event) -> Iterator[tuple[object, object]]:
    """What a process has only one of."""
    speaker = event.speaker
    if type(event) is WorkStatus:
        # The counter stands still while a call hangs. Sends and receives move it too, but have numbers of their own.
        if event.last_completed == event.seq_num - 1 and (speaker.group or speaker.group_id) is not None:
            yield ("completed", speaker.group, speaker.group_id), event.last_completed
    elif type(event) is Exit:
        yield "pid", event.pid
    elif speaker.role != "summary":
        if (label := speaker.task if speaker.host is None else speaker.host) is not None:
            yield type(label), label
        if type(event) is Stack and _ends_the_process(event):
            yield "exception", event.exception


def _ends_the_process(stack: Stack) -> bool:
    uncaught = stack.kind == "exception" and stack.whole and site_of(stack.frames).from_entry_point
    return uncaught and not stack.chained and stack.exception is not None
