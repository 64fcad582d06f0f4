"""Clues from what `run` recorded: the ranks' loaders, and the errors that they caught."""

import itertools
from collections.abc import Iterator

from msgspec.structs import replace

from ....events import Caught, Event, LoaderPass, Record, Stack
from ....timeline import Call, Process, site_of
from ....timeline.facts import IN_A_STEP, Cohort, Place
from ....timeline.facts.records import (
    Course,
    are_in_one_batch,
    are_in_one_loop,
    called_exit,
    caught_alone,
    is_in_a_loop_of_its_own,
    loops,
    passes_over,
)
from .kinds import Clue, Seen
from .reader import Reader, holding

_STEPS_TO_TELL = 2
_COURSES = {Course.RAN_OUT: Clue.LOADER_ENDED, Course.BROKE_OFF: Clue.LEFT_THE_LOOP}


class RecordClues(Reader):
    def of_the_sides(self, odd: Cohort, rest: Cohort) -> Iterator[Seen]:
        mine = [(process, process.record) for process in odd.processes if process.record]
        theirs = next((process.record for process in rest.processes if process.record), None)
        yield from _errors(mine, theirs, rest)
        if exits := [(process, record) for process, record in mine if called_exit(record)]:
            event = Stack(exits[0][1].origin, exits[0][1].speaker, "sample", exits[0][1].frames)
            yield Seen(Clue.CALLED_EXIT, event, [process for process, _ in exits])
        if mine and theirs:
            yield from _loaders(mine, theirs, rest)
            yield from _the_other_way(mine[0][1], theirs)
            yield from _within_a_loop(mine, theirs, odd, rest)


def _within_a_loop(mine: list[tuple[Process, Record]], theirs: Record, odd: Cohort, rest: Cohort) -> Iterator[Seen]:
    """Where one side is in a backward pass and the other in a further call, the last steps show which is usual."""
    if odd.is_rank0 and is_in_a_loop_of_its_own(mine[0][1], theirs):
        yield Seen(Clue.OWN_LOOP, None, odd.processes)
    alike = [process for process, record in mine if are_in_one_batch(record, theirs)]
    if not alike or not odd.call or not rest.call or odd.is_at({Place.STEP}) == rest.is_at({Place.STEP}):
        return
    if any(
        "trainers_own" in side.call.site.phases for side in (odd, rest) if side.call and not side.is_at({Place.STEP})
    ):
        return  # it may be the first call of the next step
    is_stepping = odd.is_at({Place.STEP})
    *steps, this_step = _made_after_each_step(*((rest, odd.call) if is_stepping else (odd, rest.call))) or [0]
    is_usual = len(steps) >= _STEPS_TO_TELL and all(steps)
    if is_usual and is_stepping and this_step < min(steps):
        yield Seen(Clue.USUAL_CALL_MISSED, None, alike)
    elif is_usual and not is_stepping and this_step >= max(steps):
        yield Seen(Clue.GRADIENTS_MISSED, None, alike)
    elif not is_stepping and odd.processes[0].history and not any(steps) and not this_step:
        yield Seen(Clue.UNUSUAL_CALL, None, alike)


def _made_after_each_step(cohort: Cohort, step: Call) -> list[int]:
    """How often this side's call followed each of the last steps' traffic. Start-up's calls follow no step."""
    call, history = cohort.calls[0], [(each.op, each.shape) for each in cohort.processes[0].history]
    steps = [index for index, each in enumerate(history) if each == (step.op, step.shape)]
    return [
        history[start:end].count((call.op, call.shape)) for start, end in itertools.pairwise([*steps, len(history)])
    ]


def _loaders(mine: list[tuple[Process, Record]], theirs: Record, rest: Cohort) -> Iterator[Seen]:
    found = [(process, record, each) for process, record in mine if (each := loops(record, theirs))]
    courses = {each.course for _, _, each in found}
    if len(courses) != 1 or rest.call is None:
        return
    course, (_, record, first) = courses.pop(), found[0]
    speakers, event = [process for process, _, _ in found], _quoted(record, first.mine)
    if course in _COURSES:
        yield Seen(_COURSES[course], event, speakers, loops=[each for _, _, each in found])
    if course is not Course.RAN_OUT:
        yield Seen(Clue.LOADERS_EVEN)
    if course is Course.CAME_THROUGH:
        yield Seen(Clue.CAME_THROUGH, event, speakers)
    # No rank makes a backward pass too many.
    if course is Course.CAME_THROUGH and rest.is_at({Place.STEP}) and "backward" in rest.call.site.phases:
        yield Seen(Clue.CALLS_SHORT, event, speakers)


def _the_other_way(mine: Record, theirs: Record) -> list[Seen]:
    """What speaks against this side's having run out."""
    return holding(
        {Clue.LOADERS_EVEN: are_in_one_loop(mine, theirs), Clue.STILL_IN_THE_LOOP: loops(theirs, mine) is not None}
    )


def _quoted(record: Record, each: LoaderPass) -> Event:
    text = f"loader pass {each.number}: {each.batches} batches, {'spent' if each.spent else 'not spent'}"
    return replace(record, origin=replace(record.origin, text=text))


def _errors(mine: list[tuple[Process, Record]], theirs: Record | None, rest: Cohort) -> Iterator[Seen]:
    """Ranks catch many harmless errors. It takes one that cut short the very block in which the others wait."""
    stack = (rest.call.frames if rest.call else ()) or (theirs.frames if theirs else ())
    telling = ((process, record, each) for process, record in mine for each in caught_alone(record, theirs))
    found = {process: (record, each) for process, record, each in telling if passes_over(each, stack)}
    if found and rest.call:
        event = _as_a_stack(*next(iter(found.values())))
        evaluates = "evaluation" in site_of(event.frames).phases or rest.places.isdisjoint(IN_A_STEP)
        yield Seen(Clue.CUT_EVALUATION_SHORT if evaluates else Clue.CUT_A_STEP_SHORT, event, [*found])


def _as_a_stack(record: Record, caught: Caught) -> Stack:
    text = f"{caught.exception}, caught at line {caught.handler_line} in {caught.frames[caught.depth].function}"
    return Stack(replace(record.origin, text=text), record.speaker, "exception", caught.frames, caught.exception)
