"""Collectives that only some ranks reach, because of a test."""

import ast
import dataclasses
import itertools
from collections import Counter
from typing import NamedTuple

from ..files import SourceFile
from ..library.collectives import BARRIER, BROADCAST
from ..model import (
    GUARDED_BARRIER,
    GUARDED_COLLECTIVE,
    LOCAL_EXIT,
    SWALLOWED,
    UNUSED_PARAMETERS,
    Hazard,
    Place,
    Reach,
    Selection,
    Source,
    Variance,
)
from ..syntax import Function, span

_NEARBY_LINES = 3
_DECIDERS: dict[Source, str] = {
    "rank": "the rank", "data": "each rank's own data", "clock": "each rank's own clock",
    "file": "a file test on each rank", "signal": "a signal", "random": "each rank's own random draw",
    "machine": "each rank's own machine", "error": "an error on one rank",
}  # fmt: skip


class Guard(NamedTuple):
    node: ast.AST
    place: Place
    file: SourceFile
    variance: Variance
    sides: tuple[Selection, Selection] | None = None
    is_joined: bool = False
    writes_files: bool = False


class Leaving(NamedTuple):
    side: int
    word: str
    place: Place
    region: range
    is_certain: bool
    """Whether every rank on that side of the test leaves."""


def in_branch(guard: Guard, passing: list[Reach], failing: list[Reach]) -> list[Hazard]:
    for side, (mine, theirs) in enumerate(((passing, failing), (failing, passing))):
        if extra := unmatched(mine, theirs):
            return [_guarded(guard, side, extra, _is_plain(theirs))]
    return []


def at_jump(guard: Guard, leaving: Leaving, own: list[Reach], skipped: list[Reach]) -> list[Hazard]:
    if guard.is_joined and leaving.word in ("break", "continue"):
        skipped = [reach for reach in skipped if not reach.is_model_pass]
    if missed := unmatched(skipped, own):
        if _guards_the_rest(guard, leaving) and missed[0].chain[0].file == guard.file.name:
            return [_guarded(guard, 1 - leaving.side, missed, _is_plain(own))]
        return [_left_alone(guard, leaving, missed, _is_plain(own))]
    extra = unmatched(own, skipped)
    return [_guarded(guard, leaving.side, extra, _is_plain(skipped))] if extra else []


def _guards_the_rest(guard: Guard, leaving: Leaving) -> bool:
    """As `if rank != 0: return` does. A `break`, or an exit that few ranks take, is itself the fault."""
    if not guard.sides or not leaving.is_certain or leaving.word == "break":
        return False
    return leaving.word != "exit" or not guard.sides[leaving.side].is_minority


def unmatched(mine: list[Reach], theirs: list[Reach]) -> list[Reach]:
    """Those of mine that nothing of theirs can pair with."""
    if any(reach.op is None for reach in theirs) or (theirs and any(reach.op is None for reach in mine)):
        return []
    countless = {reach.op for reach in (*mine, *theirs) if reach.conditional}
    partners = Counter(reach.op for reach in theirs)
    extra = []
    for reach in mine:
        if not partners[reach.op]:
            extra.append(reach)
        elif reach.op not in countless:
            partners[reach.op] -= 1
    return extra


def _is_plain(reaches: list[Reach]) -> bool:
    """Where both sides communicate, only two plain lists of calls can be told apart for certain."""
    return all(each.role == "parameters" or (each.sure and each.op and not each.conditional) for each in reaches)


def surest_first(reaches: list[Reach]) -> tuple[Reach, ...]:
    """A sub-group's members are not in the source, so its guard may well be right."""
    return tuple(sorted(reaches, key=lambda reach: (reach.in_subgroup, not reach.sure, reach.role == "parameters")))


def _is_sure(guard: Guard, side: int, first: Reach) -> bool:
    if not first.sure or first.in_subgroup:
        return False
    if guard.sides is None:
        return guard.variance.sure or (guard.variance.source == "file" and _is_a_race(guard, first))
    # `rank != NO_RANK` may let every rank in.
    selection = guard.sides[side]
    return selection.sure and (selection.numbering != "unknown" or selection.is_minority)


def _is_a_race(guard: Guard, first: Reach) -> bool:
    """The branch writes files that a slower rank's test may see, or it broadcasts what only one rank can read."""
    origin = guard.variance.path[0]
    is_direct = origin.file == guard.place.file and 0 <= guard.place.line - origin.line <= _NEARBY_LINES
    if not is_direct or not isinstance(guard.node, ast.If) or first.chain[0].line not in span(guard.node):
        return False
    return (guard.writes_files and first.op == BARRIER) or (first.op == BROADCAST and len(first.chain) == 1)


def _guarded(guard: Guard, side: int, extra: list[Reach], is_comparable: bool) -> Hazard:
    reaches = surest_first(extra)
    first, line, selection = reaches[0], guard.place.line, guard.sides and guard.sides[side]
    sure = is_comparable and _is_sure(guard, side, first)
    if first.role == "parameters":
        message = f"{_DECIDERS[guard.variance.source]} decides whether {first.name} runs and gets gradients"
        return Hazard(
            UNUSED_PARAMETERS, message, first.chain[0], line, reaches, sure, selection, variance=guard.variance
        )
    code = GUARDED_BARRIER if first.op == BARRIER else GUARDED_COLLECTIVE
    who = (
        f"{selection.in_words()} reaches"
        if selection
        else f"{_DECIDERS[guard.variance.source]} decides whether it reaches"
    )
    message = f"{who} {first.in_words()}, which needs every rank (guard at line {line})"
    return Hazard(code, message, first.chain[0], line, reaches, sure, selection, False, guard.variance)


def _left_alone(guard: Guard, leaving: Leaving, missed: list[Reach], is_comparable: bool) -> Hazard:
    # Only the first forward pass after a training step broadcasts buffers.
    reaches = surest_first([each._replace(sure=False) if each.role == "buffers" else each for each in missed])
    first = reaches[0]
    if first.role == "parameters":
        return dataclasses.replace(_guarded(guard, leaving.side, [*reaches], is_comparable), place=leaving.place)
    selection = guard.sides and guard.sides[leaving.side]
    who = f"{selection.in_words()} takes" if selection else f"{_DECIDERS[guard.variance.source]} decides"
    message = f"{who} this `{leaving.word}`, which skips {first.in_words()} (line {first.chain[0].line})"
    sure = is_comparable and _is_sure(guard, leaving.side, first) and _is_routine(guard, leaving)
    return Hazard(
        LOCAL_EXIT,
        message,
        leaving.place,
        guard.place.line,
        reaches,
        sure,
        selection,
        False,
        guard.variance,
        leaving.region,
    )


def _is_routine(guard: Guard, leaving: Leaving) -> bool:
    """A handler that returns or exits gives up, and its peers then notice."""
    return guard.variance.source != "error" or leaving.word in ("continue", "break")


def without_a_loss(function: Place, variance: Variance) -> list[Hazard]:
    tests = [step for step in variance.path if step.file == function.file and step.line > function.line]
    place = function._replace(line=tests[-1].line if tests else function.line, function="training_step")
    message = f"{_DECIDERS[variance.source]} decides whether training_step() returns None, which skips backward()"
    backward = Reach("ALLREDUCE", "the trainer's backward()", (place,), range(0), True, role="backward")
    return [
        Hazard(
            LOCAL_EXIT,
            message,
            place,
            place.line,
            (backward,),
            variance.sure or variance.source == "error",
            variance=variance,
        )
    ]


def at_the_decorated(hazard: Hazard, wrapper: Function | ast.Lambda, function: Function | ast.Lambda) -> Hazard:
    """A decorator's test is right for other functions, so the hazard lies in the one that it wraps."""
    if not isinstance(function, Function) or hazard.guard_line not in span(wrapper) or not hazard.reaches:
        return hazard
    inner = [
        reach._replace(chain=reach.chain[1:], span=range(reach.chain[1].line, reach.chain[1].line + 1))
        for reach in hazard.reaches
        if len(reach.chain) > 1 and reach.chain[1].function == function.name
    ]
    if not inner:
        return hazard
    line = function.decorator_list[0].lineno
    message = hazard.message.replace(hazard.reaches[0].in_words(), inner[0].in_words()).replace(
        f"line {hazard.guard_line}", f"line {line}"
    )
    return dataclasses.replace(hazard, message=message, place=inner[0].chain[0], guard_line=line, reaches=tuple(inner))


def without_the_used(hazards: list[Hazard], made: list[Reach]) -> list[Hazard]:
    """A module that also runs outside the branch gets its gradients on every rank."""
    unused = [each for each in hazards if each.code == UNUSED_PARAMETERS]
    guarded = {reach.chain[-1] for each in unused for reach in each.reaches}
    anyway = {reach.op for reach in made if reach.chain[-1] not in guarded} if unused else set()
    return [each for each in hazards if each not in unused or any(reach.op not in anyway for reach in each.reaches)]


def without_pairs(hazards: list[Hazard]) -> list[Hazard]:
    """Of one file's hazards, drops "the others wait here, and rank 0 releases them there"."""
    paired: set[int] = set()
    doubted: set[int] = set()
    guarded = [
        (number, each, each.selection)
        for number, each in enumerate(hazards)
        if each.selection and each.code != LOCAL_EXIT
    ]
    for (first, one, mine), (second, other, theirs) in itertools.combinations(guarded, 2):
        if mine.ranks & theirs.ranks or {first, second} & paired:
            continue
        if not {each.op for each in one.reaches} & {each.op for each in other.reaches}:
            continue
        complete = mine.ranks | theirs.ranks >= mine.tried and one.place.function == other.place.function
        (paired if complete else doubted).update((first, second))
    return [
        dataclasses.replace(hazard, sure=False) if number in doubted else hazard
        for number, hazard in enumerate(hazards)
        if number not in paired
    ]


def without_echoes(hazards: list[Hazard]) -> list[Hazard]:
    """Once ranks are out of step, their counters differ too. Only the first place where they part is a hazard."""
    guards = {(each.place.file, each.guard_line) for each in hazards if each.sure and each.code != SWALLOWED}
    return [each for each in hazards if guards.isdisjoint(_passed_tests(each))]


def _passed_tests(hazard: Hazard) -> list[tuple[str, int]]:
    steps = hazard.variance.path if hazard.variance else ()
    return [
        (each.file, each.line) for each in steps if each.note.startswith("decides") and each.line != hazard.guard_line
    ]
