"""Clues from how far the sides had come through their loops."""

from collections.abc import Iterator

from ....timeline.facts import AFTER_THE_LOOP, IN_A_STEP, Cohort, Course, Place, Position, course_of
from ..standoff import Pattern
from .kinds import Clue, Seen
from .reader import Reader, shown

_POSITIONS = {
    Position.START: Clue.AT_START, Position.MIDDLE: Clue.IN_MID_LOOP, Position.END: Clue.AT_END,
}  # fmt: skip
_OTHERS_POSITIONS = {
    Position.START: Clue.OTHERS_AT_START, Position.MIDDLE: Clue.OTHERS_IN_MID_LOOP,
    Position.NEAR_END: Clue.OTHERS_NEAR_END, Position.END: Clue.OTHERS_AT_END,
}  # fmt: skip


class CourseClues(Reader):
    def of_the_job(self) -> list[Seen]:
        course = self.output.course_of_the_job
        return shown({
            Clue.ROUND_STEP: course.line if course and course.at_round_step else None,
            Clue.COUNTS_DIFFER: self.attempt.notices.get("uneven_workload") or self.output.totals_differ,
        })  # fmt: skip

    def of_the_sides(self, odd: Cohort, rest: Cohort) -> Iterator[Seen]:
        for course, clues in ((self.output.course(odd), _POSITIONS), (self._others(odd, rest), _OTHERS_POSITIONS)):
            if course and course.position in clues:
                yield Seen(clues[course.position], course.line)
        yield from shown({
            Clue.IN_LAST_STEPS: self.output.last_steps(odd),
            Clue.OTHERS_IN_LAST_STEPS: self.output.last_steps(rest),
            Clue.TRAINS_AGAIN: self.output.evaluation_under_way if _trains_against_a_metric(odd, rest) else None,
            Clue.OTHERS_TRAIN_AGAIN: self.output.evaluation_under_way if _trains_against_a_metric(rest, odd) else None,
        })  # fmt: skip
        yield from self._stage(odd, rest)
        yield from self._lengths(odd, rest)

    def _others(self, odd: Cohort, rest: Cohort) -> Course | None:
        # Where rank 0 is on neither side, it most likely kept to the path.
        is_unheard = self.standoff.pattern is Pattern.APART and 0 not in odd.ranks | rest.ranks
        course = self.output.course(rest) or (course_of(self.output.unowned) if is_unheard else None)
        is_at_the_end = course is not None and course.position is Position.END
        return None if is_at_the_end and not _runs_ahead_of_a_step(rest) else course

    def _stage(self, odd: Cohort, rest: Cohort) -> Iterator[Seen]:
        if (finish := self.attempt.finish or self.attempt.notices.get("training_ended")) and not odd.is_at(IN_A_STEP):
            yield Seen(Clue.FINISHED_FIRST if rest.is_at(IN_A_STEP) else Clue.AFTER_TRAINING, finish)
        # With no call between epochs, a rank that has fewer batches is noticed only at the very end.
        elif odd.is_at(AFTER_THE_LOOP) and self.output.has_passed_an_epoch:
            yield Seen(Clue.LATER_EPOCH)

    def _lengths(self, odd: Cohort, rest: Cohort) -> list[Seen]:
        mine, theirs = self.output.total(odd), self.output.total(rest)
        if mine is None or theirs is None or mine.activity != theirs.activity:
            return []
        if (mine.total or 0) >= (theirs.total or 0):
            return [Seen(Clue.NO_FEWER_STEPS, mine)] * (mine.epoch == theirs.epoch)
        has_not_run_out = odd.is_at(IN_A_STEP) and not mine.activity
        return [] if has_not_run_out else [Seen(Clue.FEWER_STEPS, mine, self.output.with_total(odd, mine.total))]


def _runs_ahead_of_a_step(cohort: Cohort) -> bool:
    """Under NCCL a rank fills its bar while the gradients of its last step are still stuck."""
    return cohort.call is not None and cohort.call.seq_num is not None and cohort.is_at(IN_A_STEP)


def _trains_against_a_metric(one: Cohort, other: Cohort) -> bool:
    return one.is_at({Place.STEP}) and other.is_at({Place.METRIC, Place.BARRIER}) and Place.METRIC in other.places
