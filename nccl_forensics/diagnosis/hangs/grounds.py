"""What singles a suspect out. However well it scores, a rank without a ground stays a suspect."""

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

from ...events import StuckWork
from ...timeline import DEFAULT_GROUP, Attempt, Process, site_of
from ...timeline.facts import AFTER_THE_LOOP, IN_A_STEP, Cohort, Completeness, Place
from .clues import Clue, Seen
from .standoff import Pattern, Standoff
from .suspects import Suspect
from .testimony import Witness

_PROMPT_WATCHDOG_MS = 200
"""The watchdog looks every 100 ms. Before its lines had a global rank, it slept for up to 10 s."""
_MAY_BE_OF_EVERY_STEP = {Place.METRIC, Place.EVALUATION, Place.EVALUATION_PASS}
_AT_THE_LOOPS_END = {Clue.AT_END, Clue.OTHERS_IN_LAST_STEPS, Clue.FINISHED_FIRST, Clue.REPORTING}
_ONE_CALL = {Clue.SAME_SITE, Clue.SAME_OP}
_RANK0S_WORK = {Clue.WORKING, Clue.SAVING, Clue.EVALUATION_FAILED}
_OWN_SIGNS = {Clue.SKIPPED, Clue.STOPPED_EARLY, Clue.EVALUATION_FAILED, Clue.FEWER_STEPS, Clue.NEW_PATH, Clue.WENT_ON}


class Ground(Enum):
    """Each value completes "the culprit"."""

    OWN_WORDS = "itself reports an error, a skipped step or a shorter loop"
    GUARD = "is let in by a rank test in the source"
    TESTIMONY = "never made the call, by its counters, its clock or a report that names it"
    OUTVOTED = "is in another call than most of its group"
    PAST_THE_LOOP = "has left the loop that all other ranks are in"
    MAIN_PROCESS = "is rank 0, in a barrier or a save while all other ranks are elsewhere"
    LEFT = "ended cleanly while the others waited"
    ALONE = "waits after the others have ended"
    NO_TIMEOUT = "alone did not time out in a block that all others timed out in"
    BEHIND = "never finished a call that most of its group did"
    CYCLE = "made the one call that closes a cycle of waits"
    SILENCE = "alone has no report, in logs that would hold it"
    OWN_WORK = "is rank 0, alone has no report, and had begun work that it does alone"
    ELIMINATION = "is the only rank that the waiters can have lacked"


class _Case(NamedTuple):
    standoff: Standoff
    odd: Cohort
    rest: Cohort
    clues: dict[Clue, Seen]
    """Those that speak for the leading story."""

    @property
    def evidence(self) -> Completeness:
        return self.standoff.evidence

    @property
    def attempt(self) -> Attempt:
        return self.standoff.evidence.attempt

    @property
    def all_heard(self) -> bool:
        group = self.standoff.group
        is_open = self.attempt.losses or (group and group.name != DEFAULT_GROUP and group.members is None)
        return not is_open and len(self.odd) + len(self.rest) == self.group_size

    @property
    def group_size(self) -> int:
        group = self.standoff.group
        return max(group.least_size if group else self.attempt.world_size, sum(map(len, self.standoff.sides)))


def ground_for(standoff: Standoff, suspect: Suspect, clues: dict[Clue, Seen]) -> Ground | None:
    case = _Case(standoff, suspect.odd, suspect.rest, clues)
    grounds = _BY_ITSELF if standoff.guesses_the_group else _GROUNDS[standoff.pattern]
    return next((ground for ground, holds in grounds.items() if holds(case)), None)


def _own_words(case: _Case) -> bool:
    return any(len(case.clues[clue].speakers) == len(case.odd) for clue in _OWN_SIGNS & case.clues.keys())


def _guard(case: _Case) -> bool:
    return any(seen.fit and len(seen.speakers) == len(case.odd) for seen in case.clues.values())


def _testimony(case: _Case) -> bool:
    word = case.standoff.testimony
    if word is None or not word.is_firm or word.absent is not case.odd:
        return False
    # Against many that are idle, the few that wait may be the ones that strayed.
    return word.witness is not Witness.COUNTERS or len(case.odd) <= len(case.evidence.waiters)


def _outvoted(case: _Case) -> bool:
    if case.rest.call is None or case.odd.call is None or _the_many_may_have_run_out(case):
        return False
    # A rank that aborted on a wrong size beside two sides is accounted for, though it is on neither.
    aborted = sum(bool(each.echo("size_differs")) and not each.wait.frames for each in case.evidence.waiters)
    size = case.group_size - aborted * (Clue.OTHER_SIZE not in case.clues and case.odd.call is not None)
    return 2 * len(case.rest) > max(size, len(case.odd) + len(case.rest)) or _is_outnumbered(case)


def _the_many_may_have_run_out(case: _Case) -> bool:
    """Then the few are the ones with a batch more. It is seldom that several leave evaluation by an error."""
    if not case.rest.is_at(AFTER_THE_LOOP) or case.odd.is_rank0:
        return False
    in_another_reduction = case.odd.is_at({Place.METRIC}) and case.rest.is_at({Place.METRIC})
    several_in_a_step = len(case.odd) > 1 and not case.odd.places.isdisjoint(IN_A_STEP)
    return several_in_a_step or (in_another_reduction and _ONE_CALL.isdisjoint(case.clues))


def _is_outnumbered(case: _Case) -> bool:
    """Among the ranks that an excerpt shows. Unless these are in a step, the unseen may well be on its side."""
    if case.odd.is_rank0:
        return len(case.rest) > 1
    return len(case.rest) >= 3 * len(case.odd) and case.rest.is_at(IN_A_STEP)


def _past_the_loop(case: _Case) -> bool:
    if case.odd.is_at({Place.NEW_PASS}) or Clue.OTHERS_RAN_AHEAD in case.clues:
        return True
    if not case.all_heard or not case.odd.is_at(AFTER_THE_LOOP):
        return False
    is_few_at_the_end = len(case.odd) <= len(case.rest) and not _AT_THE_LOOPS_END.isdisjoint(case.clues)
    if case.odd.places & _MAY_BE_OF_EVERY_STEP and not is_few_at_the_end:
        return False  # the others may as well have passed over its call, or left evaluation
    # Rank 0 may evaluate alone by mistake. No other rank does.
    all_should_evaluate = case.rest.is_at({Place.EVALUATION, Place.EVALUATION_PASS}) and not case.rest.is_rank0
    return all_should_evaluate or case.rest.is_at(IN_A_STEP | {Place.SOME_CALL})


def _left_evaluation(case: _Case) -> bool:
    return case.all_heard and Clue.EVALUATION_FAILED in case.clues and Place.EVALUATION in case.rest.places


def _past_the_last_steps(case: _Case) -> bool:
    is_past = case.odd.is_at(AFTER_THE_LOOP - _MAY_BE_OF_EVERY_STEP)
    return is_past and Clue.OTHERS_IN_LAST_STEPS in case.clues and not case.attempt.losses


def _main_process(case: _Case) -> bool:
    is_own_work = case.odd.is_at({Place.SAVE_BARRIER, Place.SAVE_CALL}) or (
        case.all_heard and case.odd.is_at({Place.BARRIER})
    )
    return case.odd.is_rank0 and is_own_work and case.rest.call is not None


def _left(case: _Case) -> bool:
    """Against as many that left, a waiter may have had more to do. Rank 0 often has, outside a step."""
    if len(case.odd) < len(case.evidence.waiters):
        return case.odd.is_at({Place.LEFT})
    may_have_strayed = case.rest.is_rank0 and not case.rest.is_at(IN_A_STEP)
    return case.odd.is_at({Place.LEFT}) and case.evidence.knows_size and not may_have_strayed


def _alone(case: _Case) -> bool:
    if not case.odd.is_rank0 or len(case.evidence.waiters) > 1 or not case.odd.call or case.attempt.losses:
        return False
    if Clue.AFTER_TRAINING in case.clues or case.odd.is_at({Place.SAVE_BARRIER, Place.SAVE_CALL}):
        return True
    return _others_had_ended(case) or (Clue.SAVING in case.clues and case.odd.is_at({Place.SHARD}))


def _others_had_ended(case: _Case) -> bool:
    """A rank that is through with its program lingers while it shuts down, and its launcher then stops it."""
    if case.rest.is_at({Place.LEFT}):
        return True
    if not case.all_heard or not case.rest.is_at({Place.SILENT, Place.BUSY}):
        return False
    evidence = case.evidence
    would_have_timed_out = len(case.rest) > 2 and not _watchdogs_look_seldom(evidence.waiters)
    return evidence.lost_a_local_peer if evidence.lost_a_peer else would_have_timed_out


def _at_its_own_work(case: _Case) -> bool:
    is_only_one = case.odd.is_rank0 and case.odd.processes == case.evidence.missing and len(case.rest) > 2
    return is_only_one and not case.attempt.losses and not _RANK0S_WORK.isdisjoint(case.clues)


def _behind(case: _Case) -> bool:
    """A staircase of many numbers is what buffered sends give when a link fails, and its lowest step is no culprit."""
    links = case.standoff.links
    steps = {link.call.seq_num for link in links if link.group is case.standoff.group}
    is_few = 3 * len(case.odd) < sum(len(link.waiters) for link in links)
    return Clue.BEHIND in case.clues and is_few and (len(steps) <= 2 or case.rest.processes[0].has_dump)


def _cycle(case: _Case) -> bool:
    loop = case.standoff.links
    # Watchdogs of different groups report in any order, so only a dump shows which of a rank's calls came first.
    in_order = all(process.has_dump or len(process.waits) == 1 for link in loop for process in link.waiters)
    accounted = all(link.accounts_for_all for link in loop)
    return Clue.IN_CYCLE in case.clues and accounted and in_order and loop[0].share < min(loop[1].share, 0.5)


def _silence(case: _Case) -> bool:
    """Absence tells only when every other rank reports, and this rank's report would have been here."""
    evidence = case.evidence
    if case.odd.processes != evidence.missing or len(case.odd) > 1 or not case.odd.is_at({Place.SILENT, Place.BUSY}):
        return False
    process = case.odd.processes[0]
    if case.attempt.losses or not _shows_the_whole_job(evidence, process) or not _a_group_lacks_a_member(evidence):
        return False
    return _is_outside_a_step(process, evidence.waiters) if process.sample else not _may_be_a_waiter(evidence, process)


def _shows_the_whole_job(evidence: Completeness, process: Process) -> bool:
    attempt, waiters = evidence.attempt, len(evidence.waiters)
    if attempt.world_size_known:
        return True
    # Nodes have even numbers of GPUs, so an odd count across nodes means that the last rank was never seen.
    if attempt.world_size % 2 and evidence.spans_nodes:
        return False
    # A subgroup's missing member may be on any node, so it takes the whole job to say who it is.
    ends_whole = evidence.knows_size or (process.rank == 0 and waiters >= 3)
    return ends_whole and (waiters > 2 or DEFAULT_GROUP in attempt.groups)


def _a_group_lacks_a_member(evidence: Completeness) -> bool:
    """Otherwise the waiters are stuck among themselves, and the silent rank has no part in it."""
    if any(process.wait.group is None for process in evidence.waiters):
        return False
    groups = evidence.attempt.groups.values()
    full = [group.waiters for group in groups if len(group.waiters) >= group.least_size]
    # Such a group waits for nothing else, so something other than a missing rank has stopped it.
    stuck_by_itself = any(len(each) > 2 and all(len(process.waits) == 1 for process in each) for each in full)
    return len(full) < len(groups) and not stuck_by_itself


def _is_outside_a_step(process: Process, waiters: list[Process]) -> bool:
    return len(waiters) > 1 or (process.sample and site_of(process.sample.frames).phase) not in (None, "forward")


def _may_be_a_waiter(evidence: Completeness, process: Process) -> bool:
    """Whether the rank may have waited like the rest, and not come to say so."""
    attempt, waiters = evidence.attempt, evidence.waiters
    if all(each.wait.event is each.sample for each in waiters):
        return True
    if evidence.lost_a_peer and not attempt.world_size_known:
        return _may_have_lost_another(evidence, process)
    if len(waiters) == 1 and isinstance(waiters[0].wait.event, StuckWork) and not attempt.exits:
        return True  # the log may stop between the two ranks' timeouts
    by_torchrun = any(exit.launcher in ("torchrun", "summary") for exit in attempt.exits)
    return _watchdogs_look_seldom(waiters) and (by_torchrun or (attempt.world_size_known and not attempt.exits))


def _may_have_lost_another(evidence: Completeness, process: Process) -> bool:
    """Unless the connections were within this host, the peer that left may be on a node that is not seen."""
    # A lone waiter may have outlasted any number of peers, of which the launcher says nothing.
    return (len(evidence.waiters) == 1 and not process.stopped) or not evidence.lost_a_local_peer


def _watchdogs_look_seldom(waiters: list[Process]) -> bool:
    """Old ones do, so that torchrun can kill a waiter before its own has looked."""
    reports = (waiter.wait.event for waiter in waiters)
    old = [report for report in reports if isinstance(report, StuckWork) and report.speaker.rank is None]
    # One report may be prompt by chance.
    return len(old) == len(waiters) == 1 or any(map(_is_late, old))


def _is_late(report: StuckWork) -> bool:
    return report.numel_in is None or (report.ran_ms or 0) - (report.timeout_ms or 0) > _PROMPT_WATCHDOG_MS


def _elimination(case: _Case) -> bool:
    """Under mp.spawn one rank's error is all there is. And the first rank to lose a peer lost one that did not wait."""
    attempt, evidence = case.attempt, case.evidence
    if case.standoff.testimony or len(evidence.missing) != 1 or case.odd.processes != evidence.missing:
        return False
    one_of_two = attempt.world_size == 2 and any(exit.launcher == "spawn" for exit in attempt.exits)
    return one_of_two or (attempt.world_size_known and evidence.lost_a_local_peer)


_Test = Callable[[_Case], bool]
_BY_ITSELF: dict[Ground, _Test] = {Ground.OWN_WORDS: _own_words, Ground.GUARD: _guard}
_GROUNDS: dict[Pattern, dict[Ground, _Test]] = {
    Pattern.APART: _BY_ITSELF
    | {
        Ground.OUTVOTED: _outvoted,
        Ground.PAST_THE_LOOP: lambda case: _past_the_loop(case) or _left_evaluation(case),
        Ground.MAIN_PROCESS: _main_process,
    },
    Pattern.STAGGERED: {
        Ground.BEHIND: _behind,
        Ground.OUTVOTED: lambda case: Clue.OUT_OF_STEP in case.clues and _outvoted(case),
    },
    Pattern.CYCLE: {Ground.GUARD: _guard, Ground.CYCLE: _cycle},
    Pattern.ABSENT: _BY_ITSELF
    | {
        Ground.TESTIMONY: _testimony,
        Ground.LEFT: _left,
        Ground.ALONE: _alone,
        Ground.PAST_THE_LOOP: _past_the_last_steps,
        Ground.SILENCE: _silence,
        Ground.OWN_WORK: _at_its_own_work,
        Ground.ELIMINATION: _elimination,
    },
    Pattern.TOGETHER: {
        Ground.OWN_WORDS: _own_words,
        Ground.NO_TIMEOUT: lambda case: Clue.OTHERS_SWALLOWED_A_TIMEOUT in case.clues,
    },
    Pattern.FROZEN: {Ground.OWN_WORDS: _own_words},
}
