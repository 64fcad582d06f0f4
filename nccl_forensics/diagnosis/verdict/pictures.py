"""Ranks folded into cohorts, so that 4 ranks and 100,000 make the same picture."""

from collections import defaultdict
from dataclasses import dataclass, replace

from ...events import Dump, Frame
from ...events.text import shareable
from ...timeline import DEFAULT_GROUP, Attempt, Call, Group, Process, Ranks, State, fatal_signal, site_of
from ..findings import Cause, Finding
from ..hangs import Hang, Link
from ..wording.evidence import Evidence, cite, cite_call
from ..wording.phrases import call_in_words, group_in_words, numbering_offset, place, ranks_of, who

MAX_ROWS = 8
MAX_GROUPS = 4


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
    transfer_num: int | None = None
    """In place of `seq_num`, for a send or a receive. Only two ranks make it, so it has no place among collectives."""


@dataclass(frozen=True)
class GroupPicture:
    name: str | None
    title: str
    cohorts: list[Cohort]
    more_ranks: int
    """In cohorts that did not fit."""
    offset: int = 0
    """The cohorts' numbers are as the log prints them. With this added, they count from 1."""
    is_assumed: bool = False
    """The lines name no group, so their ranks and numbers may be of several."""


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


def group_pictures(attempt: Attempt, finding: Finding) -> list[GroupPicture]:
    """The group that stalled first comes first."""
    roles = roles_of(finding)
    if finding.outcome != "failed" or (finding.cause is Cause.EXTERNAL_KILL and not roles):
        return []
    if not attempt.groups:
        return (
            [_picture(attempt, None, roles, [])]
            if _shows_ranks(attempt) and (roles or isinstance(finding, Hang))
            else []
        )
    chain = finding.chain if isinstance(finding, Hang) else []
    return [_picture(attempt, group, roles, chain) for group in _groups(attempt, finding, chain)]


def _shows_ranks(attempt: Attempt) -> bool:
    return attempt.world_size > 1 and any(process.state is not State.UNSEEN for process in attempt.ranks.values())


def _groups(attempt: Attempt, finding: Finding, chain: list[Link]) -> list[Group]:
    first = finding.standoff.group if isinstance(finding, Hang) else None
    ordered = [first, *(link.group for link in chain), *attempt.groups.values()]
    return list(dict.fromkeys(filter(None, ordered)))[:MAX_GROUPS]


def _picture(attempt: Attempt, group: Group | None, roles: dict[int | None, str], chain: list[Link]) -> GroupPicture:
    name = group.name if group else DEFAULT_GROUP
    offset = max(numbering_offset(process.wait) for process in group.waiters[:16]) if group else 0
    processes, unseen = _members(attempt, group or Group(name, members=range(attempt.world_size)), roles, chain)
    alike = _alike(processes, name, roles, MAX_ROWS - bool(unseen))
    cohorts = [_as_printed(_cohort(each, name, roles.get(each[0].rank)), offset) for each in alike]
    cohorts = sorted(_with_unseen(cohorts, unseen), key=_prominence)
    more = sum(len(cohort.ranks) + cohort.unnamed for cohort in cohorts[MAX_ROWS:])
    title = shareable(group_in_words(group)) if group else "all ranks"
    is_assumed = group is not None and group.assumed
    return GroupPicture(name if group else None, title, cohorts[:MAX_ROWS], more, offset, is_assumed)


def _alike(processes: list[Process], group: str, roles: dict[int | None, str], room: int) -> list[list[Process]]:
    """Ranks that differ only in how far they queued ahead get their own rows while there is room."""
    coarse: dict[tuple[object, ...], list[Process]] = defaultdict(list)
    fine: dict[tuple[object, ...], list[Process]] = defaultdict(list)
    for process in processes:
        standing, counters = (roles.get(process.rank), _standing(process, group)), process.counters.get(group)
        coarse[standing].append(process)
        fine[standing, counters and counters.enqueued].append(process)
    return list((fine if len(fine) <= room else coarse).values())


def _as_printed(cohort: Cohort, offset: int) -> Cohort:
    completed, seq_num, enqueued = (
        number and number - offset for number in (cohort.completed, cohort.seq_num, cohort.enqueued)
    )
    return replace(cohort, completed=completed, seq_num=seq_num, enqueued=enqueued)


def _members(
    attempt: Attempt, group: Group, roles: dict[int | None, str], chain: list[Link]
) -> tuple[list[Process], Ranks]:
    """Those of which something is known, and the rest."""
    if group.members is None:
        return [*group.waiters, *_awaited_in(group, chain)], Ranks()
    known = {process.rank: process for process in attempt.members_seen(group)}
    known |= {rank: Process(rank) for rank in roles.keys() - known.keys() if rank in group.members}
    nameless = [process for process in group.waiters if process.rank is None]
    return [*known.values(), *nameless], Ranks.of(group.members).without(rank or 0 for rank in known)


def _awaited_in(group: Group, chain: list[Link]) -> list[Process]:
    return [process for link in chain if link.group is group for process in link.awaited]


def _with_unseen(cohorts: list[Cohort], unseen: Ranks) -> list[Cohort]:
    """Ranks that the logs merely mention share a row with those that they do not."""
    if not unseen:
        return cohorts
    mentioned = [each for each in cohorts if (each.state, each.role, each.completed) == ("unseen", None, None)]
    ranks = unseen.plus(rank for each in mentioned for rank in each.ranks)
    have_no_name = sum(each.unnamed for each in cohorts) >= len(ranks)  # they did report, and are drawn already
    return [each for each in cohorts if each not in mentioned] + [Cohort(ranks, 0, "unseen", None)] * (not have_no_name)


def _standing(process: Process, group: str) -> tuple[object, ...]:
    wait, counters = process.wait_in(group), process.counters.get(group)
    where = wait and ((wait.seq_num, wait.op, wait.numel) if wait.seq_num else call_in_words(wait) + place(wait))
    return process.state, where, counters and counters.completed


def _prominence(cohort: Cohort) -> tuple[object, ...]:
    role = cohort.role != "culprit", cohort.role != "suspect"
    return role, cohort.seq_num is None and cohort.transfer_num is None, -len(cohort.ranks), cohort.ranks.runs[:1]


def _cohort(processes: list[Process], group: str, role: str | None) -> Cohort:
    ranks = Ranks.of(process.rank for process in processes if process.rank is not None)
    waits = filter(None, (process.wait_in(group) for process in processes[:16]))
    wait = max(waits, key=lambda call: bool(call.frames), default=None)
    completed, enqueued = _counts(processes, group, wait)
    cohort = Cohort(ranks, len(processes) - len(ranks), _state(processes, wait), role, completed, None, enqueued)
    cohort = replace(cohort, host=_common_host(processes), quote=_quote(processes, group, wait))
    return _in_call(cohort, wait) if wait else cohort


def _counts(processes: list[Process], group: str, wait: Call | None) -> tuple[int | None, int | None]:
    """The last completed and the last enqueued, where all agree."""
    counters = [each for process in processes if (each := process.counters.get(group))]
    told = {each.enqueued for each in counters}
    enqueued = told.pop() if len(told) == 1 else None
    completed = counters[0].completed if counters else None
    return enqueued if completed is None and not wait else completed, enqueued


def _state(processes: list[Process], wait: Call | None) -> str:
    state = processes[0].state
    if state is State.WAITING and not wait:
        return "waiting elsewhere"
    stopped = state is State.UNSEEN and all(fatal_signal(process.exit) == 15 for process in processes)
    return "unseen until stopped" if stopped else state.value


def _common_host(processes: list[Process]) -> str | None:
    host, *others = {process.host for process in processes}
    return shareable(host) if host and not others else None


def _quote(processes: list[Process], group: str, wait: Call | None) -> Evidence | None:
    if wait:
        return cite_call(processes, wait)
    first = processes[0]
    counters = first.counters.get(group)
    if counters and isinstance(counters.event, Dump):
        note = f"how far {who([first])} got in group {group}"
        return cite(counters.event, note, f"group {group}: last enqueued #{counters.enqueued}")
    event = counters.event if counters else first.error or first.alive or first.exit
    return cite(event, f"the last that is known of {who([first])}") if event else None


def _in_call(cohort: Cohort, wait: Call) -> Cohort:
    op, numel = ("BARRIER", None) if wait.is_barrier else (wait.op and shareable(wait.op), wait.numel)
    cohort = replace(cohort, op=op, numel=numel, call=shareable(call_in_words(wait) + place(wait)))
    if wait.is_point_to_point:
        return replace(cohort, transfer_num=wait.seq_num)
    return replace(cohort, seq_num=wait.seq_num)


def cohort_stacks(attempt: Attempt, finding: Finding) -> list[CohortStack]:
    """Each distinct place in the user's code, with the innermost call, and the ranks that stood there."""
    roles = roles_of(finding)
    found: dict[tuple[Frame, ...], list[Process]] = defaultdict(list)
    for process in attempt.processes:
        if frames := _frames(process):
            found[frames].append(process)
    merged: dict[tuple[Frame, ...], list[Process]] = defaultdict(list)
    for frames, processes in found.items():
        merged[_shown_frames(frames)] += processes
    stacks = [CohortStack(ranks_of(each), _common_role(each, roles), frames) for frames, each in merged.items()]
    return sorted(stacks, key=lambda stack: (stack.role is None, -len(stack.ranks)))


def _frames(process: Process) -> tuple[Frame, ...]:
    if stack := process.error or process.sample:
        return stack.frames
    return next((wait.frames for wait in process.waits if wait.frames), ())


def _shown_frames(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
    shown = [*site_of(frames).user_frames[-8:], frames[-1]]
    return tuple(dict.fromkeys(Frame(shareable(f.file), f.line, shareable(f.function)) for f in shown))


def _common_role(processes: list[Process], roles: dict[int | None, str]) -> str | None:
    found = {roles.get(process.rank) for process in processes}
    return found.pop() if len(found) == 1 else None
