"""Picking events by type."""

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
