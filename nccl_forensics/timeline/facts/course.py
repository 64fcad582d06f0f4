"""How far through its loop over batches a rank had come, by its bars and step lines."""

from enum import Enum, auto
from typing import NamedTuple

from ...events import Progress

_NEAR_THE_END = 0.6
"""Shards seldom differ by more than this share."""
_LAST_STEPS, _LAST_SHARE = 2, 0.02
_ROUND = 10


class Position(Enum):
    START = auto()
    """Between two epochs, or at the first step of a later one."""
    MIDDLE = auto()
    NEAR_END = auto()
    END = auto()
    UNKNOWN = auto()


class Course(NamedTuple):
    line: Progress
    """The last that shows a step."""
    position: Position

    @property
    def at_round_step(self) -> bool:
        """Periodic work is done at round steps. Only a bar shows the very step: lines are printed at round ones."""
        step = self.line.step or 0
        return self.line.is_bar and 0 < step < (self.line.total or 0) and step % _ROUND == 0


def last_steps(lines: list[Progress]) -> Progress | None:
    """The last line, if it is within a step or two of the end of a loop, be it training's or evaluation's."""
    line = lines[-1] if lines else None
    if line is None or not line.total or not line.step or line.activity not in (None, "evaluating"):
        return None
    left = line.total - line.step
    return line if 0 < left <= max(_LAST_STEPS, _LAST_SHARE * line.total) and left <= line.total / 6 else None


def open_inner_bar(lines: list[Progress]) -> Progress | None:
    """A bar without a name that opened under that of training, and never filled. Trainers draw evaluation's so."""
    steps = [line for line in lines[-6:] if is_training_step(line)]
    is_inner = bool(steps) and steps[-1] is lines[-1] and _outer_loop(steps) is not steps[-1]
    return steps[-1] if is_inner and steps[-1].step != steps[-1].total else None


def is_training_step(line: Progress) -> bool:
    return line.step is not None and line.activity is None


def course_of(lines: list[Progress]) -> Course | None:
    steps = [line for line in lines if is_training_step(line)]
    if not steps:
        return None
    last = _outer_loop(steps)
    if boundary := _boundary_after(last, lines):
        return Course(boundary, Position.END)
    return Course(last, _position(last, steps, _is_later_epoch(last, lines)))


def _boundary_after(last: Progress, lines: list[Progress]) -> Progress | None:
    """An epoch's summary, or the next one's title."""
    line = lines[-1]
    return line if line.step is None and line.epoch is not None and line.epoch >= (last.epoch or 0) else None


def _outer_loop(steps: list[Progress]) -> Progress:
    """A short bar without a name that opens under an unfinished one is an inner loop's, such as evaluation's."""
    last = steps[-1]
    outer = (line for line in reversed(steps[-6:]) if _encloses(line, last))
    return next(outer, last) if last.is_bar and last.epoch is None else last


def _encloses(outer: Progress, inner: Progress) -> bool:
    return outer.is_bar and (outer.total or 0) > max(2 * (inner.total or 0), outer.step or 0)


def _is_later_epoch(last: Progress, lines: list[Progress]) -> bool:
    """Epochs count from 0 or from 1."""
    if last.epoch is None:
        return False
    return last.epoch > 1 or any(line.epoch is not None and line.epoch < last.epoch for line in lines)


def _position(last: Progress, steps: list[Progress], in_later_epoch: bool) -> Position:
    step, total = last.step or 0, last.total or _earlier_length(last, steps)
    if in_later_epoch and step <= 1:
        return Position.START
    if not total:
        return Position.UNKNOWN
    if step >= total:
        return Position.END if last.total else Position.NEAR_END
    if step + _interval(last, steps) >= _NEAR_THE_END * total:
        return Position.NEAR_END if _counts_one_epoch(last, steps) or step > 0.9 * total else Position.UNKNOWN
    return Position.MIDDLE if _counts_one_epoch(last, steps) else Position.UNKNOWN


def _earlier_length(last: Progress, steps: list[Progress]) -> int | None:
    """The last step of earlier epochs, if the count starts again with each."""
    earlier = [line.step or 0 for line in steps if line.epoch is not None and line.epoch < (last.epoch or 0)]
    return max(earlier) if earlier and max(earlier) >= (last.step or 0) else None


def _interval(last: Progress, steps: list[Progress]) -> int:
    """How many steps may have passed without a line."""
    if last.is_bar:
        return 0
    before = (line.step or 0 for line in reversed(steps) if (line.step or 0) < (last.step or 0))
    return (last.step or 0) - next(before, 0)


def _counts_one_epoch(last: Progress, steps: list[Progress]) -> bool:
    """A trainer may draw one bar for the whole run, and epochs end anywhere on that."""
    return last.epoch is not None or any(line.step == line.total == last.total for line in steps)
