"""Each side that may have left the common path. Being few, behind or silent makes a suspect, and no more."""

from typing import NamedTuple

from ...timeline import Process
from ...timeline.facts import Cohort, Output, Place, swallowed_a_timeout
from .standoff import Pattern, Standoff

_MAX_SIDES = 4
_UNSPOKEN = 1 / 8
"""The weight that a side keeps when some of its ranks stand out by their own words."""


class Suspect(NamedTuple):
    odd: Cohort
    rest: Cohort
    """Those that kept to the path, if `odd` left it."""
    weight: float = 1
    """A side and the ranks that are singled out of it share one weight."""


def suspects_in(standoff: Standoff, output: Output) -> list[Suspect]:
    first, *others = standoff.sides
    if standoff.pattern is Pattern.TOGETHER:
        return [Suspect(Cohort([], first.places), first), *_out_of_line(first, output)]
    if standoff.pattern in (Pattern.ABSENT, Pattern.FROZEN):
        absent = [each for side in others for each in _with_its_parts(side, standoff, output)]
        return [*absent, Suspect(first, others[0]), *_out_of_line(first, output)]
    if others[0].call is None:
        return [*_with_its_parts(others[0], standoff, output), Suspect(first, others[0])]
    if len(others) > 1 and 2 * len(first) > sum(map(len, standoff.sides)):
        others = [Cohort.joined(others)]
    return [*(Suspect(other, first) for other in others[:_MAX_SIDES]), Suspect(first, others[0])]


def _out_of_line(everyone: Cohort, output: Output) -> list[Suspect]:
    """Without a SeqNum, ranks at one line may be steps apart. Without a size, one SeqNum may be different calls."""
    if everyone.call is None or everyone.call.is_identified or not everyone.is_named:
        return []
    odd = set(output.odd_ones_out(everyone.processes)) or _without_earlier_timeout(everyone)
    return [Suspect(*everyone.split(odd))] if odd else []


def _without_earlier_timeout(everyone: Cohort) -> set[Process]:
    spared = {process for process in everyone.processes if not swallowed_a_timeout(process)}
    return spared if len(spared) < len(everyone) else set()


def _with_its_parts(side: Cohort, standoff: Standoff, output: Output) -> list[Suspect]:
    """Rank 0 has work of its own, and the lines without a rank are probably its own."""
    if len(side) < 2 or standoff.testimony or side.is_at({Place.LEFT}):
        return [Suspect(side, standoff.sides[0])]
    first = standoff.sides[0]
    # If only a part is at fault, the side's other ranks wait unheard, and so silence shows nothing.
    place = Place.SOME_CALL if side.is_at({Place.SOME_CALL}) else Place.UNSEEN
    if part := output.odd_ones_out(side.processes):
        return [Suspect(Cohort.absent(part, place), first, 1 - _UNSPOKEN), Suspect(side, first, _UNSPOKEN)]
    if side.processes[0].rank == 0:
        return [Suspect(side, first, 0.5), Suspect(Cohort.absent(side.processes[:1], place), first, 0.5)]
    return [Suspect(side, first)]
