"""What the readers of the logs' clues have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property

from ....events import Event
from ....timeline import Attempt
from ....timeline.facts import Cohort, Output
from ..standoff import Standoff
from ..suspects import Suspect
from .kinds import Clue, Seen


class Reader(ABC):
    def __init__(self, attempt: Attempt, standoff: Standoff, output: Output) -> None:
        self.attempt, self.standoff, self.output = attempt, standoff, output

    def on(self, suspect: Suspect) -> list[Seen]:
        return [*self._on_every_suspect, *self.of_the_sides(suspect.odd, suspect.rest)]

    @cached_property
    def _on_every_suspect(self) -> list[Seen]:
        return [*self.of_the_job()]

    def of_the_job(self) -> Iterable[Seen]:
        return ()

    @abstractmethod
    def of_the_sides(self, odd: Cohort, rest: Cohort) -> Iterator[Seen]: ...


def holding(holds: dict[Clue, bool]) -> list[Seen]:
    return [Seen(clue) for clue, is_so in holds.items() if is_so]


def shown(by: dict[Clue, Event | None]) -> list[Seen]:
    return [Seen(clue, event) for clue, event in by.items() if event]
