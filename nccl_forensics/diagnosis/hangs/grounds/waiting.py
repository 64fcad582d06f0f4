"""Grounds against ranks that wait, and in the wrong call."""

from ....timeline.facts import AFTER_THE_LOOP, IN_A_STEP, Place
from ..clues import Clue
from .case import Case
from .silence import watchdogs_look_seldom

_MAY_BE_OF_EVERY_STEP = {Place.METRIC, Place.EVALUATION, Place.EVALUATION_PASS}
_AT_THE_LOOPS_END = {Clue.AT_END, Clue.OTHERS_IN_LAST_STEPS, Clue.FINISHED_FIRST, Clue.REPORTING}
_DETOURS = {
    Clue.EVALUATION_FAILED, Clue.CAUGHT_AN_ERROR, Clue.EVALUATION_SWALLOWS, Clue.SKIPPED, Clue.TRAINS_AGAIN,
    Clue.STEP_SWALLOWS, Clue.LOCAL_EXIT,
}  # fmt: skip
_ONE_CALL = {Clue.SAME_SITE, Clue.SAME_OP}


def outvoted(case: Case) -> bool:
    if case.rest.call is None or case.odd.call is None or _the_many_may_have_run_out(case):
        return False
    # A rank that aborted on a wrong size beside two sides is accounted for, though it is on neither.
    aborted = sum(bool(each.echo("size_differs")) and not each.wait.frames for each in case.evidence.waiters)
    size = case.group_size - aborted * (Clue.OTHER_SIZE not in case.clues and case.odd.call is not None)
    return 2 * len(case.rest) > max(size, len(case.odd) + len(case.rest)) or _is_outnumbered(case)


def _the_many_may_have_run_out(case: Case) -> bool:
    """Then the few are the ones with a batch more."""
    if not case.rest.is_at(AFTER_THE_LOOP) or case.odd.is_rank0:
        return False
    if not case.odd.places.isdisjoint(IN_A_STEP):
        return len(case.odd) > 1 or not _suggests_a_detour(case)
    return case.odd.is_at({Place.METRIC}) and Place.METRIC in case.rest.places and _ONE_CALL.isdisjoint(case.clues)


def _suggests_a_detour(case: Case) -> bool:
    """Loops that differ in length would have hung the first evaluation."""
    has_evaluated = any(line.activity == "scored" for line in case.attempt.progress)
    return not _DETOURS.isdisjoint(case.clues) or (has_evaluated and Place.EVALUATION in case.rest.places)


def _is_outnumbered(case: Case) -> bool:
    """Among the ranks that an excerpt shows. Unless these are in a step, the unseen may well be on its side."""
    if case.odd.is_rank0:
        is_surely_rank0 = case.odd.calls[0].event.speaker.rank == 0  # and not the first of a subgroup
        return len(case.rest) > (1 if is_surely_rank0 else 2)
    return len(case.rest) >= 3 * len(case.odd) and case.rest.is_at(IN_A_STEP)


def past_the_loop(case: Case) -> bool:
    if case.odd.is_at({Place.NEW_PASS}) or Clue.OTHERS_RAN_AHEAD in case.clues:
        return True
    if not case.all_heard or not case.odd.is_at(AFTER_THE_LOOP):
        return False
    if Clue.UNEVEN_LOOP in case.clues and case.odd.is_at({Place.METRIC}) and case.rest.is_at(IN_A_STEP):
        return True  # the source shows that its call lies outside the loop
    is_few_at_the_end = len(case.odd) <= len(case.rest) and not _AT_THE_LOOPS_END.isdisjoint(case.clues)
    if case.odd.places & _MAY_BE_OF_EVERY_STEP and not is_few_at_the_end:
        return False  # the others may as well have passed over its call, or left evaluation
    # Rank 0 may evaluate alone by mistake. No other rank does.
    all_should_evaluate = case.rest.is_at({Place.EVALUATION, Place.EVALUATION_PASS}) and not case.rest.is_rank0
    return all_should_evaluate or case.rest.is_at(IN_A_STEP | {Place.SOME_CALL})


def left_evaluation(case: Case) -> bool:
    return case.all_heard and Clue.EVALUATION_FAILED in case.clues and Place.EVALUATION in case.rest.places


def past_the_last_steps(case: Case) -> bool:
    is_past = case.odd.is_at(AFTER_THE_LOOP - _MAY_BE_OF_EVERY_STEP)
    return is_past and Clue.OTHERS_IN_LAST_STEPS in case.clues and not case.attempt.losses


def main_process(case: Case) -> bool:
    is_own_work = case.odd.is_at({Place.SAVE_BARRIER, Place.SAVE_CALL}) or (
        case.all_heard and case.odd.is_at({Place.BARRIER})
    )
    return case.odd.is_rank0 and is_own_work and case.rest.call is not None


def alone(case: Case) -> bool:
    if not case.odd.is_rank0 or len(case.evidence.waiters) > 1 or not case.odd.call or case.attempt.losses:
        return False
    if Clue.AFTER_TRAINING in case.clues or case.odd.is_at({Place.SAVE_BARRIER, Place.SAVE_CALL}):
        return True
    return _others_had_ended(case) or (Clue.SAVING in case.clues and case.odd.is_at({Place.SHARD}))


def _others_had_ended(case: Case) -> bool:
    """A rank that is through with its program lingers while it shuts down, and its launcher then stops it."""
    if case.rest.is_at({Place.LEFT}):
        return True
    if not case.all_heard or not case.rest.is_at({Place.SILENT, Place.BUSY}):
        return False
    evidence = case.evidence
    would_have_timed_out = len(case.rest) > 2 and not watchdogs_look_seldom(evidence.waiters)
    return evidence.lost_a_local_peer if evidence.lost_a_peer else would_have_timed_out


def behind(case: Case) -> bool:
    """A staircase of many numbers is what buffered sends give when a link fails, and its lowest step is no culprit."""
    links = case.standoff.links
    steps = {link.call.seq_num for link in links if link.group is case.standoff.group}
    is_few = 3 * len(case.odd) < sum(len(link.waiters) for link in links)
    return Clue.BEHIND in case.clues and is_few and (len(steps) <= 2 or case.rest.processes[0].has_dump)


def cycle(case: Case) -> bool:
    loop = case.standoff.links
    # Watchdogs of different groups report in any order, so only a dump shows which of a rank's calls came first.
    in_order = all(process.has_dump or len(process.waits) == 1 for link in loop for process in link.waiters)
    accounted = all(link.accounts_for_all for link in loop)
    return Clue.IN_CYCLE in case.clues and accounted and in_order and loop[0].share < min(loop[1].share, 0.5)
