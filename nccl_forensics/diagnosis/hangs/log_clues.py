"""The clues that the logs give on one suspect."""

from collections.abc import Iterator
from functools import cached_property

from ...events import Activity, Event, precedes
from ...timeline import Attempt, Call, Process, site_of
from ...timeline.facts import (
    AFTER_THE_LOOP,
    IN_A_STEP,
    Cohort,
    Fork,
    Likeness,
    Output,
    Place,
    Position,
    Words,
    fork,
    likeness,
    ran_ahead,
)
from .clues import Clue, Seen
from .standoff import Pattern, Standoff
from .suspects import Suspect
from .testimony import Witness
from .waits import ROOTED_OPS

_FIRST_CALLS = 8
"""DDP's and FSDP's start-up calls come before the first large transfer."""
_FAR_AHEAD = 100
_RECENT_CALLS = 64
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
_POSITIONS = {
    Position.START: Clue.AT_START, Position.MIDDLE: Clue.IN_MID_LOOP, Position.NEAR_END: Clue.NEAR_END,
    Position.END: Clue.AT_END,
}  # fmt: skip
_OTHERS_POSITIONS = {
    Position.START: Clue.OTHERS_AT_START, Position.MIDDLE: Clue.OTHERS_IN_MID_LOOP,
    Position.NEAR_END: Clue.OTHERS_NEAR_END,
}  # fmt: skip
_LIKENESSES = {Likeness.SAME_SITE: Clue.SAME_SITE, Likeness.SAME_OP: Clue.SAME_OP, Likeness.OTHER_CALL: Clue.OTHER_CALL}
_FORKS = {Fork.NEXT_LINE: Clue.NEXT_LINE, Fork.FURTHER: Clue.FURTHER, Fork.EARLIER: Clue.EARLIER}
_PHASES = {"saving": Clue.SAVING, "evaluation": Clue.EVALUATING, "loading": Clue.LOADING}


class LogClues:
    def __init__(self, attempt: Attempt, standoff: Standoff, output: Output) -> None:
        self.attempt, self.standoff, self.output = attempt, standoff, output

    def on(self, suspect: Suspect) -> list[Seen]:
        readers = (
            _numbers, _makers, self._calls, self._course, self._stage, self._lengths, self._words, self._detours,
            self._life,
        )  # fmt: skip
        return [*self._of_the_job, *(seen for read in readers for seen in read(suspect.odd, suspect.rest))]

    @cached_property
    def _of_the_job(self) -> list[Seen]:
        standoff, course, notices = self.standoff, self.output.course_of_the_job, self.attempt.notices
        at_the_start = self._is_at_the_start(standoff.call)
        holds = {
            Clue.DIFFERENT_CALLS: standoff.pattern is Pattern.APART,
            Clue.FIRST_CALLS: at_the_start,
            Clue.START_UP_BROADCAST: at_the_start and standoff.call is not None and standoff.call.op == "BROADCAST",
            Clue.PEER_LOST: standoff.pattern is not Pattern.APART and standoff.evidence.lost_a_peer,
        }
        shown_by = {
            Clue.ROUND_STEP: course.line if course and course.at_round_step else None,
            Clue.COUNTS_DIFFER: notices.get("uneven_workload") or self.output.totals_differ,
            Clue.MODULE_ORDER: notices.get("trace_invalidated"),
        }
        return [*_holding(holds), *(Seen(clue, event) for clue, event in shown_by.items() if event)]

    def _is_at_the_start(self, call: Call | None) -> bool:
        if call is None or call.seq_num is None or call.mismatch or self.attempt.uses_gloo:
            return False
        steps = (line for line in self.attempt.progress if not line.activity)
        return call.seq_num <= _FIRST_CALLS and not any(line.step and line.step != line.total for line in steps)

    def _calls(self, odd: Cohort, rest: Cohort) -> Iterator[Seen]:
        pattern, is_first = self.standoff.pattern, odd is self.standoff.sides[0]
        if pattern is Pattern.TOGETHER:
            is_numbered = rest.call is not None and rest.call.seq_num is not None
            yield from _holding({Clue.NONE_MISSING if is_numbered else Clue.ALL_WAIT: not odd.processes})
        elif pattern is Pattern.STAGGERED and _are_out_of_step(*self.standoff.sides):
            yield Seen(Clue.OUT_OF_STEP)
        elif pattern is Pattern.STAGGERED:
            yield from _holding({Clue.BEHIND: is_first, Clue.AHEAD: not is_first})
        elif pattern is Pattern.CYCLE:
            yield from _holding({Clue.IN_CYCLE: is_first})
        elif pattern is Pattern.APART and odd.call and rest.call:
            yield from _compared(odd, odd.call, rest, rest.call)
            yield from _holding({Clue.IN_EVERY_STEP: self._recurs(odd.processes[0], odd.call)})

    def _recurs(self, process: Process, call: Call) -> bool:
        tails = (each[process].tail[-_RECENT_CALLS:] for each in self.attempt.tallies.values() if process in each)
        alike = (sum(line.op == "AllReduce" and line.count == call.numel for line in tail) for tail in tails)
        return call.numel == 1 and not call.is_barrier and max(alike, default=0) > 2

    def _course(self, odd: Cohort, rest: Cohort) -> Iterator[Seen]:
        for cohort, clues in ((odd, _POSITIONS), (rest, _OTHERS_POSITIONS)):
            if (course := self.output.course(cohort)) and course.position in clues:
                yield Seen(clues[course.position], course.line)
        for cohort, clue in ((odd, Clue.IN_LAST_STEPS), (rest, Clue.OTHERS_IN_LAST_STEPS)):
            if line := self.output.last_steps(cohort):
                yield Seen(clue, line)

    def _stage(self, odd: Cohort, rest: Cohort) -> Iterator[Seen]:
        if (finish := self.attempt.finish) and not odd.is_at(IN_A_STEP):
            yield Seen(Clue.FINISHED_FIRST if rest.is_at(IN_A_STEP) else Clue.AFTER_TRAINING, finish)
        # With no call between epochs, a rank that has fewer batches is noticed only at the very end.
        elif odd.is_at(AFTER_THE_LOOP) and self.output.has_passed_an_epoch:
            yield Seen(Clue.LATER_EPOCH)

    def _lengths(self, odd: Cohort, rest: Cohort) -> Iterator[Seen]:
        mine, theirs = self.output.total(odd), self.output.total(rest)
        if mine and theirs and mine.total != theirs.total and odd.is_at(IN_A_STEP):
            yield Seen(Clue.COUNTS_DIFFER, mine)  # it has not run out yet
        elif mine and theirs and (mine.total or 0) < (theirs.total or 0):
            yield Seen(Clue.FEWER_STEPS, mine, [p for p in odd.processes if self.output.gives_total(p, mine.total)])
        elif mine and theirs and mine.epoch == theirs.epoch:
            yield Seen(Clue.NO_FEWER_STEPS, mine)

    def _words(self, odd: Cohort, rest: Cohort) -> Iterator[Seen]:
        mine, theirs = self.output.last_words(odd), self.output.last_words(rest)
        if (
            (gather := self.attempt.notices.get("state_dict_gather"))
            and odd.is_rank0
            and self._precedes_the_wait(gather)
        ):
            yield Seen(Clue.SAVING, gather)
        if theirs and theirs.activity == "evaluating" and not rest.is_at({Place.STEP, Place.SHARD}):
            yield Seen(Clue.OTHERS_EVALUATING, theirs.event)
        if mine and theirs and mine.activity == theirs.activity:
            return  # it is not the odd one out
        if (words := mine or self._unowned_farewell) and words.activity in _WORDS:
            yield Seen(_WORDS[words.activity], words.event, words.speakers)
        if mine and mine.activity in _AFTER_A_LOOP and mine.speakers and 0 not in odd.ranks and not theirs:
            yield Seen(Clue.WENT_ON, mine.event, mine.speakers)

    def _precedes_the_wait(self, event: Event) -> bool:
        return not any(line.step and precedes(event, line) for line in self.attempt.progress)

    @cached_property
    def _unowned_farewell(self) -> Words | None:
        words = self.output.unowned_words
        return words if words and words.activity in ("finished", "exiting", "done") else None

    def _detours(self, odd: Cohort, rest: Cohort) -> Iterator[Seen]:
        mine, theirs = self._own_detours(odd), self._own_detours(rest)
        if theirs:
            yield from _holding({Clue.OTHERS_TOOK_A_DETOUR: not mine})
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

    def _life(self, odd: Cohort, rest: Cohort) -> Iterator[Seen]:
        if odd.call or not odd.processes:
            return
        first, word = odd.processes[0], self.standoff.testimony
        if word and word.witness in (Witness.CLOCKS, Witness.BAR):
            yield Seen(Clue.AT_WORK, word.event)
        elif first.sample:
            yield Seen(Clue.AT_WORK, first.sample)
            yield from (Seen(clue, first.sample) for phase, clue in _PHASES.items() if phase == _phase(first))
        elif first.alive and odd.is_at({Place.SILENT, Place.BUSY}):
            yield Seen(Clue.ALIVE, first.alive)


def _phase(process: Process) -> str | None:
    return site_of(process.sample.frames).phase if process.sample else None


def _holding(holds: dict[Clue, bool]) -> list[Seen]:
    return [Seen(clue) for clue, is_so in holds.items() if is_so]


def _numbers(odd: Cohort, rest: Cohort) -> list[Seen]:
    """Ranks that the logs do not show are no side, however many they are."""
    mine, theirs = _count(odd), _count(rest)
    is_main = odd.is_rank0 or (odd.is_named and 0 in odd.ranks and all(p.local_rank == 0 for p in odd.processes))
    return _holding({
        Clue.RANK0: is_main,
        Clue.NOT_RANK0: odd.is_named and not is_main,
        Clue.FEW: 0 < len(odd) < theirs,
        Clue.MANY: mine > len(rest) > 0,
        Clue.VERY_MANY: mine >= 3 * max(1, len(rest)),
    })  # fmt: skip


def _makers(odd: Cohort, rest: Cohort) -> list[Seen]:
    mine, theirs = (side.call.site.phases if side.call else frozenset() for side in (odd, rest))
    # A trainer saves when a rank's own metric or clock says so.
    is_routine = "trainers_own" in mine and not odd.is_at({Place.SAVE_CALL, Place.SAVE_BARRIER})
    return _holding({Clue.TRAINERS_CALL: is_routine, Clue.OTHERS_IN_TRAINERS_CALL: "trainers_own" in theirs})


def _count(cohort: Cohort) -> int:
    return len(cohort) if cohort.call or not cohort.is_at({Place.UNSEEN, Place.SOME_CALL}) else 0


def _compared(odd: Cohort, mine: Call, rest: Cohort, theirs: Call) -> Iterator[Seen]:
    yield from (
        Seen(clue) for clue in (_LIKENESSES.get(likeness(mine, theirs)), _FORKS.get(fork(mine, theirs))) if clue
    )
    process, other = odd.processes[0], rest.processes[0]
    if mine.op == theirs.op and _differ_in_one_dimension(mine.shape or (), theirs.shape or ()):
        yield Seen(Clue.ONE_DIMENSION)
    if abort := process.echo("size_differs", "garbage_size"):
        yield Seen(Clue.OTHER_SIZE, abort)
    if ran_ahead(other, theirs) > ran_ahead(process, mine) + _FAR_AHEAD and theirs.numel == 1:
        yield Seen(Clue.OTHERS_RAN_AHEAD, other.counters[theirs.group or ""].event)
    if _took_a_new_path(process.history, other.history):
        yield Seen(Clue.NEW_PATH, None, odd.processes)


def _differ_in_one_dimension(mine: tuple[int, ...], theirs: tuple[int, ...]) -> bool:
    return len(mine) == len(theirs) > 1 and sum(a != b for a, b in zip(mine, theirs, strict=True)) == 1


def _took_a_new_path(mine: list[Call], theirs: list[Call]) -> bool:
    """In the last call that both finished, this side came from a place that neither had used, and the other did not."""
    if not mine or not theirs or mine[-1].seq_num != theirs[-1].seq_num:
        return False
    used = {call.frames for call in mine[:-1]}
    return mine[-1].frames not in used and theirs[-1].frames in used


def _are_out_of_step(behind: Cohort, ahead: Cohort) -> bool:
    """A reduction or an all-gather ends only when all have joined it, unless it was paired with another call."""
    if not behind.call or not ahead.call or behind.call.group != ahead.call.group or behind.processes[0].has_dump:
        return False
    if behind.call.op in ROOTED_OPS or ahead.call.op == "BROADCAST":
        return False
    far_apart = (ahead.call.seq_num or 0) - (behind.call.seq_num or 0) > 1 and behind.call.op != ahead.call.op
    return far_apart or (len(ahead) <= len(behind) and behind.places != ahead.places)
