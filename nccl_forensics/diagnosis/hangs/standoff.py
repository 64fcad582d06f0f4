"""Which ranks stand against which. This is deduced, and says nothing yet of who is at fault."""

from dataclasses import dataclass, field
from enum import Enum, auto

from ...timeline import DEFAULT_GROUP, Attempt, Call, Group, Process
from ...timeline.facts import (
    IN_A_STEP,
    Cohort,
    Completeness,
    Place,
    absent_cohorts,
    by_call,
    by_site,
    largest_cohort,
    waiting_cohorts,
)
from . import testimony, waits
from .testimony import Testimony
from .waits import Link

_KNOWN_ABSENT = {Place.SILENT, Place.BUSY, Place.LEFT}


class Pattern(Enum):
    APART = auto()
    """The sides are in different calls, where they should be in one."""
    STAGGERED = auto()
    """The first side never finished a call, and the second did."""
    CYCLE = auto()
    """Groups wait for one another. The first side made the call that fewest of its group did."""
    ABSENT = auto()
    """The first side waits, and the others have not come or are not shown."""
    TOGETHER = auto()
    """Every rank waits in one call."""
    FROZEN = auto()
    """The output stops, and no rank says that it waits."""


@dataclass
class Standoff:
    pattern: Pattern
    sides: list[Cohort]
    evidence: Completeness
    testimony: Testimony | None = None
    links: list[Link] = field(default_factory=list)
    """All waits, or in a cycle those that form it."""

    @property
    def call(self) -> Call | None:
        return self.sides[0].call

    @property
    def group(self) -> Group | None:
        return self.evidence.attempt.groups.get(self.call.group or "") if self.call else None

    @property
    def waiters(self) -> list[Process]:
        return self.evidence.waiters

    @property
    def has_timed_out(self) -> bool:
        return any(process.waits and process.wait.timeout_ms for process in self.waiters)

    @property
    def guesses_the_group(self) -> bool:
        """The sides are at different numbers, and only taken to be in one group."""
        numbers = {side.call.seq_num for side in self.sides if side.call}
        return self.group is not None and self.group.assumed and len(numbers - {None}) > 1

    @property
    def few_absent(self) -> list[Process]:
        """Where more are missing than wait, the logs are only a part, and no rank stands out."""
        absent = [process for side in self.sides[1:] for process in side.processes]
        return absent if self.pattern is Pattern.ABSENT and len(absent) <= max(1, len(self.waiters)) else []

    def chain_to(self, roots: list[Process]) -> list[Link]:
        if self.pattern is Pattern.CYCLE:
            return self.links
        # No counters show for whom a group that lacks a member waits, so it is taken to be the silent rank.
        short = [link._replace(awaited=roots) for link in self.links if link.lacks_a_member]
        is_silent = self.pattern is Pattern.ABSENT and not self.testimony and self.sides[1].is_at(_KNOWN_ABSENT)
        return waits.chain_from(roots, [*short[: is_silent and roots == self.evidence.missing], *self.links])


def find_standoff(attempt: Attempt) -> Standoff | None:
    """What ranks say comes first, and what their silence suggests comes last."""
    waiters = _waiters(attempt)
    if any(process.sample and process.sample.moved and process.wait.seq_num is None for process in waiters):
        return None  # the job is running
    evidence = Completeness(attempt, waiters)
    if not waiters:
        return _testified(evidence, testimony.by_tally(attempt) or testimony.by_launches(attempt), [])
    links = waits.links_of(attempt)
    return _by_records(evidence) or _by_numbers(evidence, links) or _by_sites(evidence) or _by_absence(evidence, links)


def frozen(attempt: Attempt) -> Standoff:
    somewhere = Cohort([], frozenset({Place.SOME_CALL}))
    ranks = sorted({0, 1, *attempt.ranks})
    everyone = Cohort.absent([attempt.ranks.get(rank) or Process(rank) for rank in ranks])
    return Standoff(Pattern.FROZEN, [somewhere, everyone], Completeness(attempt, []))


def _waiters(attempt: Attempt) -> list[Process]:
    """Of a rank's several lines, those without its prefix would count it twice."""
    return [p for p in attempt.ranks.values() if p.waits] or [p for p in attempt.unnamed if p.waits]


def _by_records(evidence: Completeness) -> Standoff | None:
    """Under Gloo a rank's stack is its call, and unlike calls may pass one another, so stacks say more than numbers."""
    attempt = evidence.attempt
    if not (attempt.is_recorded and attempt.uses_gloo) or len(attempt.groups) != 1:
        return None
    sides = by_site(next(iter(attempt.groups.values())), despite_numbers=True)
    is_awaited = any(process.record for process in evidence.missing)
    return Standoff(Pattern.APART, sides, evidence) if sides and not is_awaited else None


def _by_numbers(evidence: Completeness, links: list[Link]) -> Standoff | None:
    attempt = evidence.attempt
    if sides := next(filter(None, map(by_call, attempt.groups.values())), None):
        return Standoff(Pattern.APART, sides, evidence, links=links)
    idle = _testified(evidence, testimony.by_counters(attempt, links), links)
    return idle or _staggered(evidence, links) or _by_groups(evidence) or _cycle(evidence, links)


def _testified(evidence: Completeness, word: Testimony | None, links: list[Link]) -> Standoff | None:
    return word and Standoff(Pattern.ABSENT, [word.waiting, word.absent], evidence, word, links)


def _staggered(evidence: Completeness, links: list[Link]) -> Standoff | None:
    stuck = [(link, ahead) for link in links if (ahead := waits.ahead_of(evidence.attempt, link))]
    if not stuck:
        return None
    link, ahead = stuck[0]
    behind = Cohort.joined([each.cohort for each, _ in stuck])
    further = [(process, call) for process in ahead if (call := _next_wait(process, link.group))]
    passed = Cohort.waiting(further) if further else Cohort.absent(ahead, Place.BUSY)
    return Standoff(Pattern.STAGGERED, [behind, passed], evidence, links=links)


def _next_wait(process: Process, group: Group) -> Call | None:
    return process.wait_in(group.name) or (process.wait if process.waits else None)


def _cycle(evidence: Completeness, links: list[Link]) -> Standoff | None:
    loop = waits.cycle(links)
    if not loop:
        return None
    # A rank can reach the odd call in good order, because its own partners kept pace. Nobody in the loop waits for it.
    awaited = {member for link in loop[1:] for member in link.awaited}
    strays = [(process, process.wait) for process in loop[0].waiters if process in awaited]
    return Standoff(Pattern.CYCLE, [Cohort.waiting(strays), loop[1].cohort], evidence, links=loop)


def _by_sites(evidence: Completeness) -> Standoff | None:
    sides = next(filter(None, map(by_site, evidence.attempt.groups.values())), None)
    if not sides or (evidence.missing and not evidence.clashed and _may_wait_for_a_third(sides)):
        return None
    return Standoff(Pattern.APART, sides, evidence)


def _by_groups(evidence: Completeness) -> Standoff | None:
    """Two groups that each wait for the other's ranks, as the default group and ZeRO's copy of it can."""
    if any(len(process.waits) > 1 or process.rank is None for process in evidence.waiters):
        return None
    sides = waiting_cohorts((each, each.wait, (each.wait.group, each.wait.seq_num)) for each in evidence.waiters)
    is_mutual = len(sides) == 2 and _wait_for_each_other(evidence.attempt, *sides)
    return Standoff(Pattern.APART, sides, evidence) if is_mutual else None


def _wait_for_each_other(attempt: Attempt, one: Cohort, other: Cohort) -> bool:
    mine, theirs = one.calls[0], other.calls[0]
    if mine.group != theirs.group:
        return _needs(attempt, one, other) and _needs(attempt, other, one)
    # Where no line names a group, unlike calls at two numbers are out of step, be they in one group or in two.
    group = attempt.groups.get(mine.group or "")
    are_collectives = all(call.op and call.seq_num and not call.is_point_to_point for call in (mine, theirs))
    return group is not None and group.assumed and are_collectives and one.places.isdisjoint(other.places)


def _needs(attempt: Attempt, side: Cohort, other: Cohort) -> bool:
    """A group in which ranks keep their numbers holds every lower rank. A Gloo group beside NCCL's holds all."""
    call = side.calls[0]
    if call.is_point_to_point or (group := attempt.groups.get(call.group or "")) is None:
        return call.backend == "gloo" and other.calls[0].backend == "nccl"
    numbers = [each.event.speaker.group_rank for each in side.calls]
    keeps_numbers = numbers == [process.rank for process in side.processes]
    return group.name == DEFAULT_GROUP or (
        keeps_numbers and all((rank or 0) < group.least_size for rank in other.ranks)
    )


def _may_wait_for_a_third(sides: list[Cohort]) -> bool:
    """While all wait for someone else, a broadcast lets its root run on to the next call."""
    return all(side.is_at({*IN_A_STEP, Place.OTHER_CALL}) for side in sides)


def _by_absence(evidence: Completeness, links: list[Link]) -> Standoff:
    attempt, waiting = evidence.attempt, largest_cohort(evidence.waiters)
    if evidence.clashed:
        return _against_unknown_calls(evidence, waiting)
    word = testimony.by_others(attempt, evidence.waiters)
    if word or (len(evidence.missing) != 1 and (word := testimony.by_tally(attempt))):
        return Standoff(Pattern.ABSENT, [word.waiting, word.absent], evidence, word, links)
    if evidence.knows_size and len(waiting) == attempt.world_size > 1:
        return Standoff(Pattern.TOGETHER, [waiting], evidence)
    nearest = _nearest(waiting, links)
    absent = [_as_far_as_known(side, nearest, evidence) for side in absent_cohorts(evidence.missing)]
    return Standoff(
        Pattern.ABSENT, [nearest, *(absent or [Cohort([], evidence.places_of_the_unlisted)])], evidence, links=links
    )


def _as_far_as_known(absent: Cohort, waiting: Cohort, evidence: Completeness) -> Cohort:
    """Idle counters of another group say nothing of this one, and some members finish a broadcast without the rest."""
    assert waiting.call
    idle_elsewhere = absent.is_at({Place.BUSY}) and not any(process.sample for process in absent.processes)
    may_have_passed = absent.is_at({Place.SILENT}) and waiting.call.op in waits.ROOTED_OPS
    stands_out = len(waiting) > 1 and len(absent) == 1
    if absent.is_at({Place.UNSEEN}) and stands_out and len(waiting) + 1 == evidence.attempt.world_size:
        return Cohort(absent.processes, frozenset({Place.UNSEEN, Place.SILENT})) if evidence.knows_size else absent
    is_unknown = (idle_elsewhere and not stands_out) or (may_have_passed and len(absent) > 1)
    return Cohort.absent(absent.processes) if is_unknown else absent


def _nearest(largest: Cohort, links: list[Link]) -> Cohort:
    """Across groups, most ranks wait only for other waiters."""
    short = next((link for link in links if not link.awaited and link.lacks_a_member), None)
    return short.cohort if short and len({link.group for link in links}) > 1 else largest


def _against_unknown_calls(evidence: Completeness, waiting: Cohort) -> Standoff:
    """A check or an abort shows that some peer was in another call."""
    others = Cohort(evidence.missing if evidence.knows_size else [], frozenset({Place.SOME_CALL}))
    return Standoff(Pattern.APART, [waiting, others], evidence)
