"""Grounds against ranks that did not come, other than their silence."""

from ....timeline.facts import IN_A_STEP, Place
from ..clues import Clue
from ..testimony import Witness
from .case import Case

_RANK0S_WORK = {Clue.WORKING, Clue.SAVING, Clue.EVALUATION_FAILED}


def testimony(case: Case) -> bool:
    word = case.standoff.testimony
    if word is None or not word.is_firm or word.absent is not case.odd:
        return False
    # Against many that are idle, the few that wait may be the ones that strayed.
    return word.witness is not Witness.COUNTERS or len(case.odd) <= len(case.evidence.waiters)


def left(case: Case) -> bool:
    """Against as many that left, a waiter may have had more to do. Rank 0 often has, outside a step."""
    if len(case.odd) < len(case.evidence.waiters):
        return case.odd.is_at({Place.LEFT})
    may_have_strayed = case.rest.is_rank0 and not case.rest.is_at(IN_A_STEP)
    return case.odd.is_at({Place.LEFT}) and case.evidence.knows_size and not may_have_strayed


def at_its_own_work(case: Case) -> bool:
    is_only_one = case.odd.is_rank0 and case.odd.processes == case.evidence.missing and len(case.rest) > 2
    return is_only_one and not case.attempt.losses and not _RANK0S_WORK.isdisjoint(case.clues)


def elimination(case: Case) -> bool:
    """Under mp.spawn one rank's error is all there is. And the first rank to lose a peer lost one that did not wait."""
    attempt, evidence = case.attempt, case.evidence
    if case.standoff.testimony or len(evidence.missing) != 1 or case.odd.processes != evidence.missing:
        return False
    one_of_two = attempt.world_size == 2 and any(exit.launcher == "spawn" for exit in attempt.exits)
    return one_of_two or (attempt.world_size_known and evidence.lost_a_local_peer)
