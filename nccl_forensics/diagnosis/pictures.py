"""Ranks folded into cohorts, so that 4 ranks and 100,000 make the same picture."""

from collections import defaultdict
from dataclasses import dataclass

from ..events import Frame
from ..events.text import shareable
from ..timeline import DEFAULT_GROUP, Attempt, Group, Process, Ranks, State, fatal_signal, site_of
from .findings import Evidence, Finding, cite
from .stall import Stall, cite_call
from .waits import group_in_words
from .wording import call_in_words, place, who

MAX_ROWS = 8
MAX_GROUPS = 4
_MAX_STACKS = 4


@dataclass(frozen=True)
class Cohort:
    """Ranks in one state. `unnamed` counts processes whose rank the logs do not give."""

    ranks: Ranks
    unnamed: int
    state: str
    role: str | None
    """"culprit", "suspect" or None."""
    completed: int | None = None
    seq_num: int | None = None
    enqueued: int | None = None
    op: str | None = None
    numel: int | None = None
    call: str | None = None
    """The call and its place, in words."""
    host: str | None = None
    """If all are on one."""
    quote: Evidence | None = None


@dataclass(frozen=True)
class GroupPicture:
    name: str | None
    title: str
    cohorts: list[Cohort]
    more_ranks: int
    """In cohorts that did not fit."""


@dataclass(frozen=True)
class CohortStack:
    ranks: list[int]
    role: str | None
    frames: tuple[Frame, ...]


def roles_of(finding: Finding) -> dict[int | None, str]:
    roles = {process.rank: "suspect" for process in finding.suspects}
    roles.update((process.rank, "culprit") for process in finding.culprits)
    roles.pop(None, None)
    return roles


def group_pictures(attempt: Attempt, finding: Finding, stall: Stall | None) -> list[GroupPicture]:
    """The group that stalled first comes first."""
    roles = roles_of(finding)
    ordered = (
        [*([stall.group] if stall and stall.group else []), *(link.group for link in stall.chain)] if stall else []
    )
    groups = list(dict.fromkeys([*ordered, *attempt.groups.values()]))[:MAX_GROUPS]
    if finding.outcome != "failed" or (finding.cause == "external_kill" and not roles):
        return []
    if not groups:
        telling = attempt.world_size > 1 and any(
            process.state is not State.UNSEEN for process in attempt.ranks.values()
        )
        return [_picture(attempt, None, roles)] if telling and (roles or stall) else []
    return [_picture(attempt, group, roles, stall) for group in groups]


def _picture(
    attempt: Attempt, group: Group | None, roles: dict[int | None, str], stall: Stall | None = None
) -> GroupPicture:
    name = group.name if group else DEFAULT_GROUP
    processes, unseen = _members(attempt, group, roles, stall)
    alike: dict[tuple[object, ...], list[Process]] = defaultdict(list)
    for process in processes:
        alike[roles.get(process.rank), _standing(process, name)].append(process)
    cohorts = [_cohort(each, name, roles.get(each[0].rank)) for each in alike.values()]
    cohorts = _with_unseen(cohorts, unseen)
    cohorts.sort(key=_prominence)
    more = sum(len(cohort.ranks) + cohort.unnamed for cohort in cohorts[MAX_ROWS:])
    title = shareable(group_in_words(group)) if group else "all ranks"
    return GroupPicture(group.name if group else None, title, cohorts[:MAX_ROWS], more)


def _members(
    attempt: Attempt, group: Group | None, roles: dict[int | None, str], stall: Stall | None
) -> tuple[list[Process], Ranks]:
    """Those of which something is known, and the rest."""
    if group and group.members is None:
        chain = stall.chain if stall else []
        return [*group.waiters, *(p for link in chain if link.group is group for p in link.awaited)], Ranks()
    group = group or Group(DEFAULT_GROUP, members=range(attempt.world_size))
    known = {process.rank: process for process in attempt.members_seen(group)}
    members = group.members or ()
    known |= {rank: Process(rank) for rank in roles.keys() - known.keys() if rank in members}
    nameless = [process for process in group.waiters if process.rank is None]
    return [*known.values(), *nameless], Ranks.of(members).without(rank or 0 for rank in known)


def _with_unseen(cohorts: list[Cohort], unseen: Ranks) -> list[Cohort]:
    """Ranks that the logs merely mention share a row with those that they do not."""
    if not unseen:
        return cohorts
    mentioned = [each for each in cohorts if (each.state, each.role, each.completed) == ("unseen", None, None)]
    ranks = unseen.plus(rank for each in mentioned for rank in each.ranks)
    return [each for each in cohorts if each not in mentioned] + [Cohort(ranks, 0, "unseen", None)]


def _standing(process: Process, group: str) -> tuple[object, ...]:
    wait, counters = process.wait_in(group), process.counters.get(group)
    where = (wait.seq_num, wait.op, wait.numel, None if wait.seq_num else wait.site.key) if wait else None
    return process.state, where, counters and counters.completed


def _prominence(cohort: Cohort) -> tuple[object, ...]:
    role = cohort.role != "culprit", cohort.role != "suspect"
    return role, cohort.seq_num is None, -len(cohort.ranks), cohort.ranks.runs[:1]


def _cohort(processes: list[Process], group: str, role: str | None) -> Cohort:
    ranks = Ranks.of(process.rank for process in processes if process.rank is not None)
    first = processes[0]
    waits = [call for process in processes[:16] if (call := process.wait_in(group))]
    wait = max(waits, key=lambda call: bool(call.frames), default=None)
    counters = [each for process in processes if (each := process.counters.get(group))]
    enqueued = max((each.enqueued for each in counters if each.enqueued is not None), default=None)
    completed = counters[0].completed if counters else None
    if completed is None and counters and not wait:
        completed = enqueued
    hosts = {process.host for process in processes}
    event = wait.event if wait else counters[0].event if counters else first.error or first.alive or first.exit
    state = "waiting elsewhere" if first.state is State.WAITING and not wait else first.state.value
    if state == "unseen" and all(fatal_signal(process.exit) == 15 for process in processes):
        state = "unseen until stopped"
    return Cohort(
        ranks,
        len(processes) - len(ranks),
        state,
        role,
        completed,
        wait.seq_num if wait else None,
        enqueued,
        ("BARRIER" if wait.is_barrier else wait.op and shareable(wait.op)) if wait else None,
        wait.numel if wait and not wait.is_barrier else None,
        shareable(call_in_words(wait) + place(wait)) if wait else None,
        shareable(first.host) if first.host and len(hosts) == 1 else None,
        cite_call(processes, wait) if wait else cite(event, f"the last word of {who(processes)}") if event else None,
    )


def cohort_stacks(attempt: Attempt, finding: Finding) -> list[CohortStack]:
    """Each distinct place in the user's code, with the innermost call, and the ranks that stood there."""
    roles = roles_of(finding)
    found: dict[tuple[Frame, ...], list[Process]] = defaultdict(list)
    for process in attempt.processes:
        stack = process.error or process.sample
        frames = stack.frames if stack else next((wait.frames for wait in process.waits if wait.frames), ())
        if frames:
            found[frames].append(process)
    merged: dict[tuple[Frame, ...], list[Process]] = defaultdict(list)
    for frames, processes in found.items():
        shown = [*site_of(frames).user_frames[-8:], frames[-1]]
        safe = (Frame(shareable(f.file), f.line, shareable(f.function)) for f in shown)
        merged[tuple(dict.fromkeys(safe))] += processes
    stacks = [
        CohortStack(sorted(p.rank for p in processes if p.rank is not None), _common_role(processes, roles), frames)
        for frames, processes in merged.items()
    ]
    return sorted(stacks, key=lambda stack: (stack.role is None, -len(stack.ranks)))[:_MAX_STACKS]


def _common_role(processes: list[Process], roles: dict[int | None, str]) -> str | None:
    found = {roles.get(process.rank) for process in processes}
    return found.pop() if len(found) == 1 else None
