"""Clues from who the suspect is: its rank, its numbers, and whether it lived."""

from collections.abc import Iterator
from functools import cached_property

from ....events import Event, Stack
from ....timeline import site_of
from ....timeline.facts import Cohort, Place
from ..testimony import Witness
from .kinds import Clue, Seen
from .reader import Reader, holding, shown

_PHASES: dict[str | None, Clue] = {"saving": Clue.SAVING, "evaluation": Clue.EVALUATING, "loading": Clue.LOADING}


class RankClues(Reader):
    def of_the_job(self) -> list[Seen]:
        return shown({Clue.A_CLEAN_EXIT: next((exit for exit in self.attempt.exits if exit.exit_code == 0), None)})

    def of_the_sides(self, odd: Cohort, rest: Cohort) -> Iterator[Seen]:
        is_reported = self._testimony_by(Witness.REPORT) is not None
        yield from _who(odd)
        if not is_reported or len(rest) > 1:  # a report of who is missing does not say how many came
            yield from _sizes(odd, rest)
        if odd.processes and not odd.call:
            yield from holding({Clue.REPORTED_ABSENT: is_reported})
            yield from self._life(odd)

    def _testimony_by(self, *witnesses: Witness) -> Event | None:
        word = self.standoff.testimony
        return word.event if word and word.witness in witnesses else None

    def _life(self, odd: Cohort) -> list[Seen]:
        first = odd.processes[0]
        if work := self._testimony_by(Witness.CLOCKS, Witness.BAR):
            return [Seen(Clue.AT_WORK, work)]
        if sample := first.sample or self._nameless_sample:
            doing = _PHASES.get(site_of(sample.frames).phase)
            return [Seen(clue, sample) for clue in filter(None, (Clue.AT_WORK, doing))]
        return shown({Clue.ALIVE: first.alive if odd.is_at({Place.SILENT, Place.BUSY}) else None})

    @cached_property
    def _nameless_sample(self) -> Stack | None:
        samples = [process.sample for process in self.attempt.unnamed if process.sample and not process.waits]
        return samples[0] if len(samples) == 1 and self.standoff.waiters else None


def _who(odd: Cohort) -> list[Seen]:
    is_main = odd.is_rank0 or (odd.is_named and 0 in odd.ranks and all(p.local_rank == 0 for p in odd.processes))
    return holding({Clue.RANK0: is_main, Clue.NOT_RANK0: odd.is_named and not is_main})


def _sizes(odd: Cohort, rest: Cohort) -> list[Seen]:
    mine, theirs = _count(odd), _count(rest)
    return holding({
        Clue.FEW: 0 < len(odd) < theirs,
        Clue.MANY: mine > len(rest) > 0,
        Clue.VERY_MANY: mine >= 3 * max(1, len(rest)),
    })  # fmt: skip


def _count(cohort: Cohort) -> int:
    """Ranks that the logs do not show are no side, however many they are."""
    return len(cohort) if cohort.call or not cohort.is_at({Place.UNSEEN, Place.SOME_CALL}) else 0
