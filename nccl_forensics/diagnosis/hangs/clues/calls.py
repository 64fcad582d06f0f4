"""Clues from the calls that the sides wait in."""

from collections.abc import Iterator
from functools import cached_property

from ....timeline import Call, Process
from ....timeline.facts import IN_A_STEP, Cohort, Fork, Likeness, Place, fork, is_nearly_right, likeness, ran_ahead
from ..standoff import Pattern
from ..waits import ROOTED_OPS
from .kinds import Clue, Seen
from .reader import Reader, holding, shown

_FIRST_CALLS = 8
"""DDP's and FSDP's start-up calls come before the first large transfer."""
_FAR_AHEAD = 100
_RECENT_CALLS = 64
_IN_A_ROW = 5
_LIKENESSES = {Likeness.SAME_SITE: Clue.SAME_SITE, Likeness.SAME_OP: Clue.SAME_OP, Likeness.OTHER_CALL: Clue.OTHER_CALL}
_FORKS = {Fork.NEXT_LINE: Clue.NEXT_LINE, Fork.FURTHER: Clue.FURTHER, Fork.EARLIER: Clue.EARLIER}


class CallClues(Reader):
    def of_the_job(self) -> Iterator[Seen]:
        standoff, is_apart = self.standoff, self.standoff.pattern is Pattern.APART
        aborts = filter(None, (process.echo("size_differs") for process in self.attempt.processes))
        yield from holding({
            Clue.DIFFERENT_CALLS: is_apart,
            Clue.MANY_SIZES: is_apart and _differ_only_in_size(standoff.sides),
            Clue.FIRST_CALLS: self._first_call is not None,
            Clue.START_UP_BROADCAST: self._first_call is not None and self._first_call.op == "BROADCAST",
            Clue.PEER_LOST: not is_apart and standoff.evidence.lost_a_peer,
        })  # fmt: skip
        yield from shown({
            Clue.SIZES_ALIKE: next(filter(is_nearly_right, aborts), None),
            Clue.MODULE_ORDER: self.attempt.notices.get("trace_invalidated"),
        })  # fmt: skip

    @cached_property
    def _first_call(self) -> Call | None:
        """The stuck call, if it is among the job's first."""
        call = self.standoff.call
        if call is None or call.seq_num is None or call.mismatch or self.attempt.uses_gloo:
            return None
        furthest = max((side.call.seq_num or 0 for side in self.standoff.sides if side.call), default=0)
        return (
            call
            if call.seq_num <= _FIRST_CALLS and furthest < _FAR_AHEAD and not self.output.has_taken_a_step
            else None
        )

    def of_the_sides(self, odd: Cohort, rest: Cohort) -> Iterator[Seen]:
        yield from _makers(odd, rest)
        yield from self._by_pattern(odd)
        if self.standoff.pattern is Pattern.APART and odd.call and rest.call:
            yield from _compared(odd.call, rest.call)
            yield from _histories(odd, odd.call, rest, rest.call)
            yield from holding({Clue.IN_EVERY_STEP: self._recurs(odd.processes[0], odd.call)})

    def _by_pattern(self, odd: Cohort) -> list[Seen]:
        standoff, is_first = self.standoff, odd is self.standoff.sides[0]
        if standoff.pattern is Pattern.TOGETHER and standoff.call:
            is_one_call = standoff.call.is_identified or self._first_call is not None
            return holding({Clue.NONE_MISSING if is_one_call else Clue.ALL_WAIT: not odd.processes})
        if standoff.pattern is Pattern.STAGGERED:
            is_out_of_step = _are_out_of_step(*standoff.sides)
            return [Seen(Clue.OUT_OF_STEP if is_out_of_step else Clue.BEHIND if is_first else Clue.AHEAD)]
        return holding({Clue.IN_CYCLE: standoff.pattern is Pattern.CYCLE and is_first})

    def _recurs(self, process: Process, call: Call) -> bool:
        tails = (each[process].tail[-_RECENT_CALLS:] for each in self.attempt.tallies.values() if process in each)
        alike = (sum(line.op == "AllReduce" and line.count == call.numel for line in tail) for tail in tails)
        return call.numel == 1 and not call.is_barrier and max(alike, default=0) > 2


def _differ_only_in_size(sides: list[Cohort]) -> bool:
    return len(sides) > 2 and len({side.call.op if side.call else None for side in sides}) == 1


def _makers(odd: Cohort, rest: Cohort) -> list[Seen]:
    mine, theirs = (side.call.site.phases if side.call else frozenset() for side in (odd, rest))
    # A trainer saves when a rank's own metric or clock says so.
    is_routine = "trainers_own" in mine and not odd.is_at({Place.SAVE_CALL, Place.SAVE_BARRIER})
    return holding({
        Clue.REPORTING: "reporting" in mine,
        Clue.TRAINERS_CALL: is_routine,
        Clue.OTHERS_IN_TRAINERS_CALL: "trainers_own" in theirs,
    })  # fmt: skip


def _compared(mine: Call, theirs: Call) -> list[Seen]:
    clues = _LIKENESSES.get(likeness(mine, theirs)), _FORKS.get(fork(mine, theirs))
    one_dimension = mine.op == theirs.op and _differ_in_one_dimension(mine.shape or (), theirs.shape or ())
    return [*map(Seen, filter(None, clues)), *holding({Clue.ONE_DIMENSION: one_dimension})]


def _differ_in_one_dimension(mine: tuple[int, ...], theirs: tuple[int, ...]) -> bool:
    return len(mine) == len(theirs) > 1 and sum(a != b for a, b in zip(mine, theirs, strict=True)) == 1


def _histories(odd: Cohort, mine: Call, rest: Cohort, theirs: Call) -> Iterator[Seen]:
    process, other = odd.processes[0], rest.processes[0]
    yield from shown({Clue.OTHER_SIZE: process.echo("size_differs", "garbage_size")})
    if ran_ahead(other, theirs) > ran_ahead(process, mine) + _FAR_AHEAD and theirs.numel == 1:
        yield Seen(Clue.OTHERS_RAN_AHEAD, other.counters[theirs.group or ""].event)
    if _took_a_new_path(process.history, other.history):
        yield Seen(Clue.NEW_PATH, None, odd.processes)
    repeats, others_repeat = _is_in_a_loop_of_calls(odd, mine), _is_in_a_loop_of_calls(rest, theirs)
    yield from holding({
        Clue.REPEATS: repeats and not others_repeat,
        Clue.OTHERS_REPEAT: others_repeat and odd.is_at(IN_A_STEP),
    })  # fmt: skip


def _is_in_a_loop_of_calls(cohort: Cohort, call: Call) -> bool:
    """As of an evaluation that gathers each batch. A step makes no more than a few such calls in a row."""
    last = cohort.processes[0].history[-_IN_A_ROW:]
    if len(last) < _IN_A_ROW or call.is_barrier or not cohort.places.isdisjoint(IN_A_STEP):
        return False
    return all((each.op, each.shape) == (call.op, call.shape) for each in last)


def _took_a_new_path(mine: list[Call], theirs: list[Call]) -> bool:
    """In the last call that both finished, this side came from a place that neither had used, and the other did not."""
    if not mine or not theirs or mine[-1].seq_num != theirs[-1].seq_num:
        return False
    used = {call.frames for call in mine[:-1]}
    return mine[-1].frames not in used and theirs[-1].frames in used


def _are_out_of_step(behind: Cohort, ahead: Cohort) -> bool:
    """A reduction or an all-gather ends only when all have joined it, unless it was paired with another call."""
    stuck, further = behind.call, ahead.call
    if not stuck or not further or behind.processes[0].has_dump or not _need_all_members(stuck, further):
        return False
    return _are_far_apart(stuck, further) or (len(ahead) <= len(behind) and behind.places != ahead.places)


def _need_all_members(stuck: Call, further: Call) -> bool:
    return stuck.group == further.group and stuck.op not in ROOTED_OPS and further.op != "BROADCAST"


def _are_far_apart(stuck: Call, further: Call) -> bool:
    return (further.seq_num or 0) - (stuck.seq_num or 0) > 1 and stuck.op != further.op
