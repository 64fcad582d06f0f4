"""Lines that look like a timeout or a failed collective, and could not be read in full."""

import re

from ..events import Echo, Event, EventList

_NUMBERS = re.compile(r"[=\[ k]\d")


def unread_failures(events: EventList, has_waits: bool) -> list[Echo]:
    """Beside timeouts that were read, words with no number above or below the log are a post's title or prose."""
    unread = [echo for echo in events.only(Echo) if echo.kind == "unread"]
    if not unread or not has_waits:
        return unread
    within = set(map(id, _amid_read_failures(events, unread)))
    return [echo for echo in unread if id(echo) in within or _NUMBERS.search(echo.origin.text)]


def _amid_read_failures(events: EventList, unread: list[Echo]) -> tuple[Event, ...]:
    marks = set(map(id, unread))
    read = [index for index, event in enumerate(events) if event.is_failure and id(event) not in marks]
    return events[min(read, default=0) : max(read, default=0)]
