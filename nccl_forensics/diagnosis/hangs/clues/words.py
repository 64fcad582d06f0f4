"""Clues from what the sides last said, and from the errors that they caught."""

from collections.abc import Iterator
from functools import cached_property

from ....events import Activity, Event, precedes
from ....timeline import DEFAULT_GROUP, Process
from ....timeline.facts import AFTER_THE_LOOP, IN_A_STEP, Cohort, Place, Words, is_gradient_sized, swallowed_a_timeout
from ..standoff import Pattern
from .kinds import Clue, Seen
from .reader import Reader, holding, shown

_SAMPLE = 64
_WORDS: dict[Activity, Clue] = {
    "saving": Clue.SAVING, "saved": Clue.SAVED, "evaluating": Clue.EVALUATING, "scored": Clue.SCORED,
    "preparing": Clue.WORKING, "working": Clue.WORKING, "done": Clue.DONE, "finished": Clue.FINISHED,
    "exiting": Clue.EXITING,
}  # fmt: skip
_DETOURS: dict[Activity, Clue] = {
    "skipped": Clue.SKIPPED, "stopped_early": Clue.STOPPED_EARLY, "evaluation_failed": Clue.EVALUATION_FAILED,
    "caught": Clue.CAUGHT_AN_ERROR,
}  # fmt: skip
_AFTER_A_LOOP = ("saving", "saved", "evaluating", "done", "finished")


class WordClues(Reader):
    def of_the_sides(self, odd: Cohort, rest: Cohort) -> Iterator[Seen]:
        mine, theirs = self.output.last_words(odd), self.output.last_words(rest)
        yield from shown({Clue.SAVING: self._state_dict_gather if odd.is_rank0 else None})
        yield from self._own_words(mine, theirs)
        yield from self._went_on(odd)
        yield from self._others_saving(odd, rest, theirs)
        if theirs and theirs.activity == "evaluating":
            yield from self._others_evaluating(rest, theirs.event)
        yield from self._detours(odd, rest)
        yield from holding({Clue.OTHERS_SWALLOWED_A_TIMEOUT: _alone_without_a_timeout(odd, rest)})

    @cached_property
    def _state_dict_gather(self) -> Event | None:
        """FSDP's warning as a save begins, unless the job went on."""
        notice = self.attempt.notices.get("state_dict_gather")
        went_on = notice and any(line.step and precedes(notice, line) for line in self.attempt.progress)
        return None if went_on else notice

    def _own_words(self, mine: Words | None, theirs: Words | None) -> Iterator[Seen]:
        if mine and theirs and mine.activity == theirs.activity:
            return  # it is not the odd one out
        if (words := mine or self._unowned_farewell) and words.activity in _WORDS:
            yield Seen(_WORDS[words.activity], words.event, words.speakers)

    @cached_property
    def _unowned_farewell(self) -> Words | None:
        words = self.output.unowned_words
        return words if words and words.activity in ("finished", "exiting", "done") else None

    def _went_on(self, odd: Cohort) -> Iterator[Seen]:
        said = self._after_a_loop(odd)
        others = [process for process in self._printers if process.rank not in odd.ranks][:_SAMPLE]
        if said and not any(map(self.output.parting_words, others)):
            # An excerpt may leave out that the others said the same, and then it singles nobody out.
            is_alone = bool(others) or (self.standoff.pattern is Pattern.APART and not odd.is_at({Place.METRIC}))
            yield Seen(Clue.WENT_ON, said[0].event, [words.speakers[0] for words in said if is_alone])

    def _after_a_loop(self, odd: Cohort) -> list[Words]:
        """Rank 0 may say such things alone, and so may a subgroup. Under NCCL a CPU goes on past a stuck step."""
        if 0 in odd.ranks or odd.is_at(IN_A_STEP) or self._has_subgroups:
            return []
        said = filter(None, map(self.output.parting_words, odd.processes[:_SAMPLE]))
        return [words for words in said if words.activity in _AFTER_A_LOOP]

    @cached_property
    def _has_subgroups(self) -> bool:
        return any(process.wait.group != DEFAULT_GROUP for process in self.standoff.waiters)

    @cached_property
    def _printers(self) -> list[Process]:
        sides = (process for side in self.standoff.sides for process in side.processes)
        return list(filter(self.output.own_lines, dict.fromkeys([*self.attempt.ranks.values(), *sides])))

    def _others_saving(self, odd: Cohort, rest: Cohort, theirs: Words | None) -> Iterator[Seen]:
        if 0 not in odd.ranks and not rest.is_at({Place.STEP}):
            said = filter(None, (theirs, self.output.unowned_words))
            yield from (Seen(Clue.OTHERS_SAVING, words.event) for words in said if words.activity == "saving")

    def _others_evaluating(self, rest: Cohort, line: Event) -> Iterator[Seen]:
        if not rest.is_at({Place.STEP, Place.SHARD}):
            yield Seen(Clue.OTHERS_EVALUATING, line)
        elif self.attempt.uses_gloo:
            yield Seen(Clue.EVALUATION_ABANDONED, line)
        elif rest.call and is_gradient_sized(rest.call) and not self.output.evaluation_under_way:
            yield Seen(Clue.OTHERS_STUCK_IN_LAST_STEP, line)

    def _detours(self, odd: Cohort, rest: Cohort) -> Iterator[Seen]:
        mine, theirs = self._own_detours(odd), self._own_detours(rest)
        if theirs:
            yield from holding({Clue.OTHERS_TOOK_A_DETOUR: not mine})
        elif words := next(iter(mine), self._unowned_detour(odd, rest)):
            yield Seen(_DETOURS[words.activity], words.event, [p for each in mine for p in each.speakers])

    def _unowned_detour(self, odd: Cohort, rest: Cohort) -> Words | None:
        """A detour puts a rank ahead, so it is not that of a side that is still in the loop that the other has left."""
        is_behind = odd.is_at(IN_A_STEP) and rest.is_at(AFTER_THE_LOOP)
        words = self.output.unowned_detour
        return None if words and words.activity in ("skipped", "stopped_early") and is_behind else words

    def _own_detours(self, cohort: Cohort) -> list[Words]:
        spoke = (process for process in cohort.processes if process.caught or self.output.own_lines(process))
        return [words for process in [*spoke][:_SAMPLE] if (words := self.output.detour(process))]


def _alone_without_a_timeout(odd: Cohort, rest: Cohort) -> bool:
    mine, theirs = (any(map(swallowed_a_timeout, side.processes[:_SAMPLE])) for side in (odd, rest))
    return odd.call is not None and theirs and not mine
