"""When it tells against a rank that it printed no timeout."""

from ....events import StuckWork
from ....timeline import DEFAULT_GROUP, Attempt, Process, site_of
from ....timeline.facts import Completeness, Place
from .case import Case

_SCALARS = 16
_PROMPT_WATCHDOG_MS = 200
"""The watchdog looks every 100 ms. Before its lines had a global rank, it slept for up to 10 s."""


def silence(case: Case) -> bool:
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
    if len(waiters) == 1 and _may_have_begun_first(waiters[0], attempt):
        return True
    by_torchrun = any(exit.launcher in ("torchrun", "summary") for exit in attempt.exits)
    return watchdogs_look_seldom(waiters) and (by_torchrun or (attempt.world_size_known and not attempt.exits))


def _may_have_begun_first(waiter: Process, attempt: Attempt) -> bool:
    """The log may stop between two ranks' timeouts. And a rank that runs out early begins to wait before its peer."""
    if not isinstance(waiter.wait.event, StuckWork):
        return False
    return not attempt.exits or (waiter.wait.op == "ALLREDUCE" and (waiter.wait.numel or 0) <= _SCALARS)


def _may_have_lost_another(evidence: Completeness, process: Process) -> bool:
    """Unless the connections were within this host, the peer that left may be on a node that is not seen."""
    # A lone waiter may have outlasted any number of peers, of which the launcher says nothing.
    return (len(evidence.waiters) == 1 and not process.stopped) or not evidence.lost_a_local_peer


def watchdogs_look_seldom(waiters: list[Process]) -> bool:
    """Old ones do, so that torchrun can kill a waiter before its own has looked."""
    reports = (waiter.wait.event for waiter in waiters)
    old = [report for report in reports if isinstance(report, StuckWork) and report.speaker.rank is None]
    # One report may be prompt by chance.
    return len(old) == len(waiters) == 1 or any(map(_is_late, old))


def _is_late(report: StuckWork) -> bool:
    return report.numel_in is None or (report.ran_ms or 0) - (report.timeout_ms or 0) > _PROMPT_WATCHDOG_MS
