"""Setting aside a snapshot that was taken before the trouble began."""

from ..events import Event, EventList, Exit, Kill, Stack, Stopped, StuckWork
from .runs.clocks import SLACK, elapsed
from .sites import site_of


def without_healthy_looks(events: EventList) -> EventList:
    """A job whose ranks went in and out of collectives was well, so its stacks say nothing of how it later ended."""
    healthy = {stack.origin.clock or 0 for stack in events.only(Stack) if _shows_a_running_job(stack)}
    if not healthy or not any(map(_is_an_ending, events.only(Exit, Kill, Stack, Stopped, StuckWork))):
        return events
    return EventList(event for event in events if not _is_of_a_look(event, healthy))


def _shows_a_running_job(stack: Stack) -> bool:
    return bool(stack.moved) and site_of(stack.frames).communicates


def _is_an_ending(event: Event) -> bool:
    if isinstance(event, Stack):
        return event.kind == "exception" and site_of(event.frames).from_entry_point
    return not isinstance(event, Exit) or event.exit_code != 0


def _is_of_a_look(event: Event, clocks: set[int]) -> bool:
    """Each node writes its own file, all at about one time."""
    if not isinstance(event, Stack) or event.origin.line is not None:
        return False
    return any(abs(elapsed(clock, event.origin.clock or 0)) <= SLACK // 4 for clock in clocks)
