"""Picking events by type, and ordering them."""

from collections.abc import Iterable
from itertools import compress
from typing import TypeVar, cast

from .kinds import Event

Wanted = TypeVar("Wanted", bound=Event)


class EventList(tuple[Event, ...]):
    """Events in order. A large job has millions, of a few types, and most rules look for a type that it lacks."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.types = frozenset(map(type, self))

    def only(self, *types: type[Wanted]) -> list[Wanted]:
        if wanted := self.types.intersection(types):
            return cast(list[Wanted], list(compress(self, map(wanted.__contains__, map(type, self)))))
        return []


def precedes(first: Event, second: Event) -> bool:
    """False where the logs cannot order the two."""
    one, other = first.origin, second.origin
    if one.file == other.file and one.line is not None and other.line is not None:
        return one.line < other.line
    return one.clock is not None and other.clock is not None and one.clock < other.clock
