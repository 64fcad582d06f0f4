"""What the records of `run` show of two ranks: how far each is in its loaders, and what one alone caught."""

from enum import Enum, auto
from typing import NamedTuple

from ...events import Caught, Frame, LoaderPass, Record


class Course(Enum):
    """Of a rank that is out of a loop over batches, while another is in it."""

    RAN_OUT = auto()
    """Its loader gave fewer batches."""
    CAME_THROUGH = auto()
    """Its loader gave as many as the other's has, in the same pass."""
    BROKE_OFF = auto()
    """It left with batches to come."""
    STAYED_OUT = auto()
    """It never began this pass, and the earlier ones were equally long."""


class Loops(NamedTuple):
    course: Course
    mine: LoaderPass
    theirs: LoaderPass


def loops(mine: Record, theirs: Record) -> Loops | None:
    """Loops that both have left may differ in length without harm, as unpadded evaluations do."""
    current = next((each for each in reversed(theirs.passes) if each.open and _is_under_way(each, theirs)), None)
    own = {each.number: each for each in mine.passes if current and each.site == current.site}
    if current is None or not own or _is_in(last := own[max(own)], mine):
        return None
    pairs = [(own[each.number], each) for each in theirs.passes if each.site == current.site and each.number in own]
    if short := next(((one, other) for one, other in pairs if one.spent and one.batches < other.batches), None):
        return Loops(Course.RAN_OUT, *short)
    if any(other.spent and other.batches < one.batches for one, other in pairs):
        return None
    if not last.spent:
        return Loops(Course.BROKE_OFF, last, current)
    return Loops(Course.STAYED_OUT if last.number < current.number else Course.CAME_THROUGH, last, current)


def are_in_one_loop(mine: Record, theirs: Record) -> bool:
    """And have not run out of it."""
    under_way = [
        {each.site for each in record.passes[-1:] if _is_in(each, record) and not each.spent}
        for record in (mine, theirs)
    ]
    return bool(under_way[0] & under_way[1])


def _is_in(each: LoaderPass, record: Record) -> bool:
    """A trainer keeps a spent iterator until its next epoch."""
    return (
        each.open
        and record.kind != "left"
        and _is_under_way(each, record)
        and not (each.spent and _is_between_passes(record))
    )


def _is_between_passes(record: Record) -> bool:
    return any(frame.function.endswith(("epoch_end", "advance_end", "train_end", "run_end")) for frame in record.frames)


def _is_under_way(each: LoaderPass, record: Record) -> bool:
    """An iterator may be kept long after its function has returned."""
    return not each.frames or any(_same_function(each.frames[-1], frame) for frame in record.frames)


def _same_function(one: Frame, other: Frame) -> bool:
    return one.function == other.function and one.file.rpartition("/")[2] == other.file.rpartition("/")[2]


def caught_alone(mine: Record, theirs: Record) -> list[Caught]:
    """Newest first."""
    times = {_key(each): each.times for each in theirs.caught}
    return [each for each in reversed(mine.caught) if each.times > times.get(_key(each), 0)]


def _key(caught: Caught) -> object:
    return caught.exception, caught.frames[caught.depth][1:3], caught.handler_line


def passes_over(caught: Caught, stack: tuple[Frame, ...]) -> bool:
    """Whether this stack lies in the rest of the `try` that the error cut short."""
    held = caught.frames[caught.depth]
    return any(
        _same_function(held, frame) and held.line <= frame.line < max(caught.handler_line, held.line + 1)
        for frame in stack
    )
