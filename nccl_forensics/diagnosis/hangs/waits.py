"""Following waits across groups, from counters and dumps, to the ranks that wait for nobody."""

from collections import defaultdict
from typing import NamedTuple

from ...timeline import Attempt, Call, Group, Process
from ...timeline.facts import Cohort

_MAX_COMPARISONS = 2**18
ROOTED_OPS = ("BROADCAST", "REDUCE", "GATHER", "SCATTER")
"""Some members finish these without the others."""


class Link(NamedTuple):
    """One step of a chain of waits."""

    waiters: list[Process]
    group: Group
    call: Call
    awaited: list[Process]

    @property
    def cohort(self) -> Cohort:
        return Cohort.waiting([(process, process.wait) for process in self.waiters])

    @property
    def share(self) -> float:
        """Of the group's members, those that made the call."""
        return len(self.waiters) / self.group.least_size

    @property
    def lacks_a_member(self) -> bool:
        return len(self.group.waiters) < self.group.least_size

    @property
    def accounts_for_all(self) -> bool:
        return len(self.waiters) + len(self.awaited) == self.group.least_size


def links_of(attempt: Attempt) -> list[Link]:
    """For each call that holds ranks up: who is in it, and which members are known not to have reached it."""
    held = _held(attempt)
    seen = {name: attempt.members_seen(group) for name, group in attempt.groups.items()}
    comparisons = sum(len(seen[name]) for name, seq_num, _ in held if seq_num is not None)
    if comparisons > _MAX_COMPARISONS + 16 * len(attempt.ranks):
        return []  # the ranks stand at hundreds of numbers, and there is no cohort to compare with
    return [
        _link(attempt, attempt.groups[name], waiters, seen[name] if seq_num is not None else [])
        for (name, seq_num, _), waiters in held.items()
    ]


def _held(attempt: Attempt) -> dict[tuple[str, int | None, int | None], list[Process]]:
    """By group, number and peer."""
    held = defaultdict(list)
    for process in attempt.ranks.values():
        if process.waits and (call := process.wait).group is not None and call.seq_num is not None:
            held[call.group, None if call.is_point_to_point else call.seq_num, call.peer].append(process)
    return held


def _link(attempt: Attempt, group: Group, waiters: list[Process], members: list[Process]) -> Link:
    call = max((process.wait for process in waiters), key=lambda call: bool(call.frames))
    if call.peer is not None and call.peer < len(group.members or ()):
        peer = attempt.ranks.get((group.members or ())[call.peer])
        return Link(waiters, group, call, [peer] if peer and peer.has_dump else [])
    return Link(waiters, group, call, [member for member in members if _holds_up(member, call)])


def _holds_up(member: Process, call: Call) -> bool:
    counters = member.counters.get(call.group or "")
    seq_num = call.seq_num or 0
    if member.waits:
        return _waits_short_of(member.wait, call, counters.completed if counters else None)
    if counters and counters.enqueued is not None:
        return counters.enqueued < seq_num
    return member.has_dump and call.op not in ROOTED_OPS


def _waits_short_of(head: Call, call: Call, completed: int | None) -> bool:
    if head.group == call.group and not head.is_point_to_point:
        return head.seq_num is not None and head.seq_num < (call.seq_num or 0)
    return (completed or 0) < (call.seq_num or 0)


def ahead_of(attempt: Attempt, link: Link) -> list[Process]:
    """The members that finished the call."""
    if link.call.is_point_to_point or link.awaited or link.group.assumed:
        return []
    members = attempt.members_seen(link.group) or link.group.waiters
    return [process for process in members if _has_passed(process, link.group.name, link.call.seq_num or 0)]


def _has_passed(process: Process, group: str, seq_num: int) -> bool:
    counters, wait = process.counters.get(group), process.wait_in(group)
    if wait and wait.seq_num is not None and not wait.is_point_to_point:
        return wait.seq_num > seq_num
    return not wait and counters is not None and (counters.completed or 0) >= seq_num


def cycle(links: list[Link]) -> list[Link]:
    """Calls that wait for one another, from that which the fewest of its members made."""
    edges = _edges(links)
    remaining = {index for index, link in enumerate(links) if not link.call.is_point_to_point}
    while (looped := _both_wait_and_are_awaited(remaining, edges)) != remaining:
        remaining = looped
    return sorted((links[index] for index in remaining), key=lambda link: link.share)


def _edges(links: list[Link]) -> list[set[int]]:
    held_in = {process: index for index, link in enumerate(links) for process in link.waiters}
    return [{held_in[member] for member in link.awaited if member in held_in} - {i} for i, link in enumerate(links)]


def _both_wait_and_are_awaited(indexes: set[int], edges: list[set[int]]) -> set[int]:
    return {i for i in indexes if edges[i] & indexes}.intersection(set().union(*(edges[i] for i in indexes)))


def chain_from(roots: list[Process], links: list[Link]) -> list[Link]:
    """The links that lead to these ranks, nearest first."""
    waiting_for: dict[Process, list[int]] = defaultdict(list)
    for index, link in enumerate(links):
        for member in link.awaited:
            waiting_for[member].append(index)
    chain: list[Link] = []
    used: set[int] = set()
    frontier = set(roots)
    while indexes := sorted({index for process in frontier for index in waiting_for[process]} - used):
        used.update(indexes)
        chain += [_awaiting(links[index], frontier) for index in indexes]
        frontier = {process for index in indexes for process in links[index].waiters}
    return chain


def _awaiting(link: Link, processes: set[Process]) -> Link:
    return link._replace(awaited=[process for process in link.awaited if process in processes])
