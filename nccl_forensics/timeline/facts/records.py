"""What the records of `run` show of two ranks: how far each is in its loaders, and what one alone caught."""

import re
from enum import Enum, auto
from typing import NamedTuple

from ...events import Caught, Frame, LoaderPass, Record

_FETCHED_AHEAD = 1
_PLAIN_EXIT = re.compile(r"exit\(0?\)")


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
    current = next((each for each in reversed(theirs.passes) if _is_open(each, theirs)), None)
    own = {each.number: each for each in mine.passes if current and each.site == current.site}
    if current is None or not own:
        return None
    if _is_in(last := own[max(own)], mine):
        return _began_another(own.get(current.number), last, current)
    pairs = [(own[each.number], each) for each in theirs.passes if each.site == current.site and each.number in own]
    short = (pair for pair in (*pairs, *_as_long(last, mine, theirs)) if _is_shorter(*pair))
    if pair := next(short, None):
        return Loops(Course.RAN_OUT, *pair)
    may_be_in_it = mine.kind == "failed" and _is_under_way(last, mine)  # in its last batch
    if may_be_in_it or any(other.spent and other.batches < one.batches for one, other in pairs):
        return None
    if not last.spent:
        return Loops(Course.BROKE_OFF, last, current)
    if not any(one.spent and one.batches == least_length(other) for one, other in pairs):
        return None  # the other's pass may yet turn out longer
    return Loops(Course.STAYED_OUT if last.number < current.number else Course.CAME_THROUGH, last, current)


def _is_shorter(one: LoaderPass, other: LoaderPass) -> bool:
    return one.spent and one.batches < least_length(other)


def _began_another(ended: LoaderPass | None, last: LoaderPass, theirs: LoaderPass) -> Loops | None:
    """An endless loop begins its loader again without harm, so the hang must have come at that very moment."""
    if ended is None or not _is_shorter(ended, theirs) or last.number != theirs.number + 1:
        return None
    is_at_once = max(last.batches, theirs.batches - ended.batches) <= _FETCHED_AHEAD + 1
    return Loops(Course.RAN_OUT, ended, theirs) if is_at_once else None


def _as_long(last: LoaderPass, mine: Record, theirs: Record) -> list[tuple[LoaderPass, LoaderPass]]:
    """A trainer begins its first pass over a loader from another place than the later ones."""
    alike = {each[:2]: each for each in mine.passes if (each.frames, each.batches) == (last.frames, last.batches)}
    return [(alike[each[:2]], each) for each in theirs.passes if each[:2] in alike and last.spent]


def least_length(each: LoaderPass) -> int:
    return each.batches if each.spent else max(each.batches, each.length or 0)


def _is_open(each: LoaderPass, record: Record) -> bool:
    """An error ends every loop that it passes through."""
    was_cut = (
        record.kind == "failed"
        and not each.spent
        and all(other.number <= each.number for other in record.passes if other.site == each.site)
    )
    return (each.open or was_cut) and record.kind != "left" and _is_under_way(each, record)


def are_in_one_loop(mine: Record, theirs: Record) -> bool:
    """And have not run out of it."""
    under_way = [
        {each.site for each in record.passes[-1:] if _is_in(each, record) and not each.spent}
        for record in (mine, theirs)
    ]
    return bool(under_way[0] & under_way[1])


def are_in_one_batch(mine: Record, theirs: Record) -> bool:
    return are_in_one_loop(mine, theirs) and mine.passes[-1][:3] == theirs.passes[-1][:3]


def is_in_a_loop_of_its_own(mine: Record, theirs: Record) -> bool:
    """It began this in the midst of a loop that the other is still in."""
    under_way = [each for each in mine.passes if _is_open(each, mine)]
    outer, begun = {each[:2] for each in under_way[:-1] if not each.spent}, [each[:2] for each in theirs.passes]
    return not outer.isdisjoint(begun[-1:]) and under_way[-1][:2] not in begun


def called_exit(record: Record) -> bool:
    """Not as the program's last line, `sys.exit(main())`."""
    return record.kind == "left" and bool(record.frames) and bool(_PLAIN_EXIT.search(record.frames[-1].source))


def _is_in(each: LoaderPass, record: Record) -> bool:
    """A trainer keeps a spent iterator until its next epoch."""
    return _is_open(each, record) and not (each.spent and _is_between_passes(record))


def _is_between_passes(record: Record) -> bool:
    return any(frame.function.endswith(("epoch_end", "advance_end", "train_end", "run_end")) for frame in record.frames)


def _is_under_way(each: LoaderPass, record: Record) -> bool:
    """An iterator may be kept long after its function has returned."""
    return not each.frames or any(_same_function(each.frames[-1], frame) for frame in record.frames)


def _same_function(one: Frame, other: Frame) -> bool:
    return one.function == other.function and one.file.rpartition("/")[2] == other.file.rpartition("/")[2]


def caught_alone(mine: Record, theirs: Record | None) -> list[Caught]:
    """Newest first."""
    times = {_key(each): each.times for each in (theirs.caught if theirs else ())}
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
