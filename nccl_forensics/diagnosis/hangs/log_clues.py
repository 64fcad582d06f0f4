"""The clues that the logs give on one suspect."""

from collections.abc import Iterator
from functools import cached_property

from ...events import Activity, Echo, Event, precedes
from ...timeline import DEFAULT_GROUP, Attempt, Call, Process, site_of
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
    course_of,
    fork,
    is_gradient_sized,
    is_nearly_right,
    likeness,
    ran_ahead,
    swallowed_a_timeout,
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
    Position.NEAR_END: Clue.OTHERS_NEAR_END, Position.END: Clue.OTHERS_AT_END,
}  # fmt: skip
_LIKENESSES = {Likeness.SAME_SITE: Clue.SAME_SITE, Likeness.SAME_OP: Clue.SAME_OP, Likeness.OTHER_CALL: Clue.OTHER_CALL}
_FORKS = {Fork.NEXT_LINE: Clue.NEXT_LINE, Fork.FURTHER: Clue.FURTHER, Fork.EARLIER: Clue.EARLIER}
_PHASES = {"saving": Clue.SAVING, "evaluation": Clue.EVALUATING, "loading": Clue.LOADING}


class LogClues:
    def __init__(self, attempt: Attempt, standoff: Standoff, output: Output) -> None:
        self.attempt, self.standoff, self.output = attempt, standoff, output

    def on(self, suspect: Suspect) -> list[Seen]:
        readers = (
            self._numbers, _makers, self._calls, self._course, self._last_steps,
            self._stage, self._lengths, self._words, self._went_on,
            self._others_words, self._evaluation,
            self._detours,
            self._life,
        )  # fmt: skip
        return [*self._of_the_job, *(seen for read in readers for seen in read(suspect.odd, suspect.rest))]

    @cached_property
    def _of_the_job(self) -> list[Seen]:
        standoff, course, notices = self.standoff, self.output.course_of_the_job, self.attempt.notices
        at_the_start = self._is_at_the_start(standoff.call)
        holds = {
            Clue.MANY_SIZES: standoff.pattern is Pattern.APART and _differ_only_in_size(standoff.sides),
            Clue.DIFFERENT_CALLS: standoff.pattern is Pattern.APART,
            Clue.FIRST_CALLS: at_the_start,
            Clue.START_UP_BROADCAST: at_the_start and standoff.call is not None and standoff.call.op == "BROADCAST",
            Clue.PEER_LOST: standoff.pattern is not Pattern.APART and standoff.evidence.lost_a_peer,
        }
        shown_by = {
            Clue.ROUND_STEP: course.line if course and course.at_round_step else None,
            Clue.COUNTS_DIFFER: notices.get("uneven_workload") or self.output.totals_differ,
            Clue.A_CLEAN_EXIT: next((exit for exit in self.attempt.exits if exit.exit_code == 0), None),
            Clue.SIZES_ALIKE: next(filter(is_nearly_right, self._aborts), None),
            Clue.MODULE_ORDER: notices.get("trace_invalidated"),
        }
        return [*_holding(holds), *(Seen(clue, event) for clue, event in shown_by.items() if event)]

    def _numbers(self, odd: Cohort, rest: Cohort) -> list[Seen]:
        """A report of who is missing does not say how many came."""
        word = self.standoff.testimony
        return _who(odd) + ([] if word and word.witness is Witness.REPORT and len(rest) < 2 else _sizes(odd, rest))

    @property
    def _aborts(self) -> list[Echo]:
        return [echo for process in self.attempt.processes if (echo := process.echo("size_differs"))]

    def _is_at_the_start(self, call: Call | None) -> bool:
        if call is None or call.seq_num is None or call.mismatch or self.attempt.uses_gloo:
            return False
        steps = (line for line in self.attempt.progress if not line.activity)
        return call.seq_num <= _FIRST_CALLS and not any(line.step and line.step != line.total for line in steps)

    def _calls(self, odd: Cohort, rest: Cohort) -> Iterator[Seen]:
        pattern, is_first = self.standoff.pattern, odd is self.standoff.sides[0]
        if pattern is Pattern.TOGETHER:
            is_one_call = rest.call is not None and (rest.call.is_identified or self._is_at_the_start(rest.call))
            yield from _holding({Clue.NONE_MISSING if is_one_call else Clue.ALL_WAIT: not odd.processes})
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
        if (mine := self.output.course(odd)) and mine.position in _POSITIONS:
            yield Seen(_POSITIONS[mine.position], mine.line)
        # Where rank 0 is on neither side, it most likely kept to the path.
        is_unheard = self.standoff.pattern is Pattern.APART and 0 not in odd.ranks | rest.ranks
        theirs = self.output.course(rest) or (course_of(self.output.unowned) if is_unheard else None)
        clue = _OTHERS_POSITIONS.get(theirs.position) if theirs else None
        if theirs and clue and (clue is not Clue.OTHERS_AT_END or _runs_ahead_of_a_step(rest)):
            yield Seen(clue, theirs.line)

    def _last_steps(self, odd: Cohort, rest: Cohort) -> Iterator[Seen]:
        for cohort, clue in ((odd, Clue.IN_LAST_STEPS), (rest, Clue.OTHERS_IN_LAST_STEPS)):
            if line := self.output.last_steps(cohort):
                yield Seen(clue, line)

    def _stage(self, odd: Cohort, rest: Cohort) -> Iterator[Seen]:
        if (finish := self.attempt.finish or self.attempt.notices.get("training_ended")) and not odd.is_at(IN_A_STEP):
            yield Seen(Clue.FINISHED_FIRST if rest.is_at(IN_A_STEP) else Clue.AFTER_TRAINING, finish)
        # With no call between epochs, a rank that has fewer batches is noticed only at the very end.
        elif odd.is_at(AFTER_THE_LOOP) and self.output.has_passed_an_epoch:
            yield Seen(Clue.LATER_EPOCH)

    def _lengths(self, odd: Cohort, rest: Cohort) -> Iterator[Seen]:
        mine, theirs = self.output.total(odd), self.output.total(rest)
        if mine is None or theirs is None or mine.activity != theirs.activity:
            return
        has_not_run_out = odd.is_at(IN_A_STEP) and not mine.activity
        if (mine.total or 0) < (theirs.total or 0) and not has_not_run_out:
            yield Seen(Clue.FEWER_STEPS, mine, [p for p in odd.processes if self.output.gives_total(p, mine.total)])
        elif mine.epoch == theirs.epoch and (mine.total or 0) >= (theirs.total or 0):
            yield Seen(Clue.NO_FEWER_STEPS, mine)

    def _words(self, odd: Cohort, rest: Cohort) -> Iterator[Seen]:
        mine, theirs = self.output.last_words(odd), self.output.last_words(rest)
        if (
            (gather := self.attempt.notices.get("state_dict_gather"))
            and odd.is_rank0
            and self._precedes_the_wait(gather)
        ):
            yield Seen(Clue.SAVING, gather)
        if mine and theirs and mine.activity == theirs.activity:
            return  # it is not the odd one out
        if (words := mine or self._unowned_farewell) and words.activity in _WORDS:
            yield Seen(_WORDS[words.activity], words.event, words.speakers)

    def _went_on(self, odd: Cohort, rest: Cohort) -> Iterator[Seen]:
        """Rank 0 may do such things alone. Under NCCL the CPU goes on past a step that is stuck."""
        if 0 in odd.ranks or odd.is_at(IN_A_STEP) or not self.attempt.groups.keys() <= {DEFAULT_GROUP}:
            return
        said = [words for process in odd.processes[:_SAMPLE] if (words := self.output.parting_words(process))]
        others = [process for process in self._printers if process.rank not in odd.ranks][:_SAMPLE]
        if not said or said[0].activity not in _AFTER_A_LOOP or any(map(self.output.parting_words, others)):
            return
        # An excerpt may leave out that the others said the same, and then it singles nobody out.
        is_alone = bool(others) or (self.standoff.pattern is Pattern.APART and not odd.is_at({Place.METRIC}))
        yield Seen(Clue.WENT_ON, said[0].event, [words.speakers[0] for words in said if is_alone])

    @cached_property
    def _printers(self) -> list[Process]:
        sides = (process for side in self.standoff.sides for process in side.processes)
        return list(filter(self.output.own_lines, dict.fromkeys([*self.attempt.ranks.values(), *sides])))

    def _others_words(self, odd: Cohort, rest: Cohort) -> Iterator[Seen]:
        for words in (self.output.last_words(rest), self.output.unowned_words):
            if words and words.activity == "saving" and 0 not in odd.ranks and not rest.is_at({Place.STEP}):
                yield Seen(Clue.OTHERS_SAVING, words.event)
        if line := self.output.evaluation_under_way:
            sides = ((odd, rest, Clue.TRAINS_AGAIN), (rest, odd, Clue.OTHERS_TRAIN_AGAIN))
            yield from (Seen(clue, line) for one, other, clue in sides if _trains_against_a_metric(one, other))

    def _evaluation(self, odd: Cohort, rest: Cohort) -> Iterator[Seen]:
        if any(map(swallowed_a_timeout, rest.processes)) and not any(map(swallowed_a_timeout, odd.processes)):
            yield from _holding({Clue.OTHERS_SWALLOWED_A_TIMEOUT: bool(odd.call)})
        words = self.output.last_words(rest)
        if words is None or words.activity != "evaluating":
            return
        if not rest.is_at({Place.STEP, Place.SHARD}):
            yield Seen(Clue.OTHERS_EVALUATING, words.event)
        elif self.attempt.uses_gloo:
            yield Seen(Clue.EVALUATION_ABANDONED, words.event)
        elif rest.call and is_gradient_sized(rest.call) and not self.output.evaluation_under_way:
            yield Seen(Clue.OTHERS_STUCK_IN_LAST_STEP, words.event)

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

    @cached_property
    def _nameless_sample(self) -> Event | None:
        samples = [process.sample for process in self.attempt.unnamed if process.sample and not process.waits]
        return samples[0] if len(samples) == 1 and self.standoff.waiters else None

    def _life(self, odd: Cohort, rest: Cohort) -> Iterator[Seen]:
        if odd.call or not odd.processes:
            return
        first, word = odd.processes[0], self.standoff.testimony
        yield from _holding({Clue.REPORTED_ABSENT: word is not None and word.witness is Witness.REPORT})
        if word and word.witness in (Witness.CLOCKS, Witness.BAR):
            yield Seen(Clue.AT_WORK, word.event)
        elif first.sample:
            yield Seen(Clue.AT_WORK, first.sample)
            yield from (Seen(clue, first.sample) for phase, clue in _PHASES.items() if phase == _phase(first))
        elif sample := self._nameless_sample:
            yield Seen(Clue.AT_WORK, sample)
        elif first.alive and odd.is_at({Place.SILENT, Place.BUSY}):
            yield Seen(Clue.ALIVE, first.alive)


def _runs_ahead_of_a_step(cohort: Cohort) -> bool:
    """Under NCCL a rank fills its bar while the gradients of its last step are still stuck."""
    return cohort.call is not None and cohort.call.seq_num is not None and cohort.is_at(IN_A_STEP)


def _trains_against_a_metric(one: Cohort, other: Cohort) -> bool:
    return one.is_at({Place.STEP}) and other.is_at({Place.METRIC, Place.BARRIER}) and Place.METRIC in other.places


def _differ_only_in_size(sides: list[Cohort]) -> bool:
    return len(sides) > 2 and len({side.call.op if side.call else None for side in sides}) == 1


def _phase(process: Process) -> str | None:
    return site_of(process.sample.frames).phase if process.sample else None


def _holding(holds: dict[Clue, bool]) -> list[Seen]:
    return [Seen(clue) for clue, is_so in holds.items() if is_so]


def _who(odd: Cohort) -> list[Seen]:
    is_main = odd.is_rank0 or (odd.is_named and 0 in odd.ranks and all(p.local_rank == 0 for p in odd.processes))
    return _holding({Clue.RANK0: is_main, Clue.NOT_RANK0: odd.is_named and not is_main})


def _sizes(odd: Cohort, rest: Cohort) -> list[Seen]:
    """Ranks that the logs do not show are no side, however many they are."""
    mine, theirs = _count(odd), _count(rest)
    return _holding({
        Clue.FEW: 0 < len(odd) < theirs,
        Clue.MANY: mine > len(rest) > 0,
        Clue.VERY_MANY: mine >= 3 * max(1, len(rest)),
    })  # fmt: skip


def _makers(odd: Cohort, rest: Cohort) -> list[Seen]:
    mine, theirs = (side.call.site.phases if side.call else frozenset() for side in (odd, rest))
    # A trainer saves when a rank's own metric or clock says so.
    is_routine = "trainers_own" in mine and not odd.is_at({Place.SAVE_CALL, Place.SAVE_BARRIER})
    return _holding(
        {
            Clue.REPORTING: "reporting" in mine,
            Clue.TRAINERS_CALL: is_routine,
            Clue.OTHERS_IN_TRAINERS_CALL: "trainers_own" in theirs,
        }
    )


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
