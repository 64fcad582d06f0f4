"""Each side that may have left the common path. Being few, behind or silent makes a suspect, and no more."""

from typing import NamedTuple

from ...timeline.facts import Cohort, Place
from .standoff import Pattern, Standoff

_MAX_SIDES = 4


class Suspect(NamedTuple):
    odd: Cohort
    rest: Cohort
    """Those that kept to the path, if `odd` left it."""


def suspects_in(standoff: Standoff) -> list[Suspect]:
    first, *others = standoff.sides
    if standoff.pattern is Pattern.TOGETHER:
        return [Suspect(Cohort([], first.places), first)]
    if standoff.pattern in (Pattern.ABSENT, Pattern.FROZEN):
        absent = [Suspect(each, first) for side in others for each in _with_rank0_apart(side, standoff)]
        return [*absent, Suspect(first, others[0])]
    if len(others) > 1 and 2 * len(first) > sum(map(len, standoff.sides)):
        others = [Cohort.joined(others)]
    return [*(Suspect(other, first) for other in others[:_MAX_SIDES]), Suspect(first, others[0])]


def _with_rank0_apart(side: Cohort, standoff: Standoff) -> list[Cohort]:
    """Rank 0 has work of its own, and the lines without a rank are probably its own."""
    if len(side) < 2 or standoff.testimony or side.is_at({Place.LEFT}):
        return [side]
    return [side, *(Cohort([process], side.places) for process in side.processes[:1] if process.rank == 0)]
