"""Following waits across groups, from counters and dumps, to the ranks that wait for nobody."""

from collections import defaultdict

from ..events import Dump, DumpSignal
from ..timeline import Attempt, Call, Group, Process
from .findings import Evidence, cite
from .stall import Link, Stall, at_boundary, cite_call
from .wording import verb, who

_MAX_COMPARISONS = 2**18
_ROOTED_OPS = ("BROADCAST", "REDUCE", "GATHER", "SCATTER")
"""Some members finish these without the others."""


def links_of(attempt: Attempt) -> list[Link]:
    """For each call that holds ranks up: who is in it, and which members are known not to have reached it."""
    held: dict[tuple[str, int | None, int | None], list[Process]] = defaultdict(list)
    for process in attempt.ranks.values():
        if process.waits and (call := process.wait).group is not None and call.seq_num is not None:
            held[call.group, None if call.is_point_to_point else call.seq_num, call.peer].append(process)
    seen = {name: attempt.members_seen(group) for name, group in attempt.groups.items()}
    comparisons = sum(len(seen[name]) for name, seq_num, _ in held if seq_num is not None)
    if comparisons > _MAX_COMPARISONS + 16 * len(attempt.ranks):
        return []  # the ranks stand at hundreds of numbers, and there is no cohort to compare with
    links = []
    for (name, seq_num, peer), waiters in held.items():
        group, call = attempt.groups[name], max((p.wait for p in waiters), key=lambda call: bool(call.frames))
        members = seen[name] if seq_num is not None else []
        awaited = [member for member in members if _holds_up(member, call)]
        if peer is not None and group.members and peer < len(group.members):
            awaited = [other] if (other := attempt.ranks.get(group.members[peer])) and other.has_dump else []
        links.append(Link(waiters, group, call, awaited))
    return links


def _holds_up(member: Process, call: Call) -> bool:
    counters = member.counters.get(call.group or "")
    seq_num = call.seq_num or 0
    if member.waits:
        head = member.wait
        if head.group == call.group and not head.is_point_to_point:
            return head.seq_num is not None and head.seq_num < seq_num
        return not (counters and (counters.completed or 0) >= seq_num)
    if counters and counters.enqueued is not None:
        return counters.enqueued < seq_num
    return member.has_dump and call.op not in _ROOTED_OPS


def idle_ranks(attempt: Attempt, links: list[Link]) -> Stall | None:
    """Members that have nothing pending, and never made the call that others wait in."""
    first = [link for link in links if any(not member.waits for member in link.awaited)]
    if not first:
        return None
    idle = list({member: None for link in first for member in link.awaited if not member.waits})
    link = first[0]
    rest = [process for each in first for process in each.waiters]
    members = len(link.group.members or ())
    accounted = len(link.waiters) + len(link.awaited) == members
    # A dump signal's counters are the default group's. The rank may yet time out in another group.
    may_wait_unseen = not all(process.has_dump for process in idle) and (len(attempt.groups) > 1 or not attempt.exits)
    # Where one rank waits and others are unseen, the waiter may be the one that strayed.
    lone_laggard = len(idle) == 1 and len(attempt.groups) == 1 and (accounted or len(link.waiters) > 1)
    named = lone_laggard or (accounted and not may_wait_unseen)
    named |= all(process.has_dump for process in idle)
    outnumbered = len(link.awaited) > len(link.waiters) and at_boundary(link.call)
    if outnumbered or len(idle) > 2 * len(rest):
        named = False  # the few may be in a call that the many never make
    if not may_wait_unseen and is_stray(link.waiters, link.call) and len(idle) == len(link.waiters):
        named &= len(attempt.groups) > 1 or at_boundary(link.call)
    evidence = [cite_call(link.waiters, link.call), _cite_idle(idle, link)]
    return Stall("absent", rest, idle, named, True, link.group, link.call, None, evidence, chain_from(idle, links))


def is_stray(waiters: list[Process], call: Call) -> bool:
    """Whether this could be a call that rank 0 alone makes, which makes every other rank seem late."""
    small = call.numel is not None and call.numel < 256
    return [process.rank for process in waiters] == [0] and (small or call.is_barrier)


def _cite_idle(idle: list[Process], link: Link) -> Evidence:
    process = next(member for member in link.awaited if not member.waits)
    counters = process.counters.get(link.group.name)
    note = f"{who(idle)} never made that call, and {verb(idle, 'has', 'have')} nothing pending"
    if counters and isinstance(counters.event, DumpSignal):
        return cite(counters.event, f"{note}: last enqueued {counters.enqueued}")
    dump = counters.event if counters else process.alive
    assert dump is not None
    progress = f"last enqueued #{counters.enqueued}" if counters else "no pending entry"
    return cite(dump, note, f"group {link.group.name}: {progress}" if isinstance(dump, Dump) else None)


def stopped_inside(attempt: Attempt, links: list[Link]) -> Stall | None:
    """Ranks that made a call and never finished it, although their partners did."""
    stuck = [link for link in links if not link.awaited and not link.group.assumed and _ahead_of(attempt, link)]
    if not stuck:
        return None
    behind = [process for link in stuck for process in link.waiters]
    link = stuck[0]
    ahead = _ahead_of(attempt, link)
    waiting = sum(len(each.waiters) for each in links)
    steps = {each.call.seq_num for each in links if each.group is link.group}
    # A staircase of many numbers is what buffered sends give when a link fails, and its lowest step is no culprit.
    named = 2 * len(behind) < waiting - len(behind) and (len(steps) <= 2 or ahead[0].has_dump)
    finished = f"; {who(ahead)} finished it"
    evidence = [cite_call(link.waiters, link.call, finished)]
    next_call = ahead[0].wait if ahead[0].waits else None
    if next_call:
        same = [process for process in ahead if process.waits and process.wait.seq_num == next_call.seq_num]
        evidence.append(cite_call(same, next_call, ", further on"))
    chain = chain_from(behind, links)
    return Stall("behind", ahead, behind, named, True, link.group, next_call, link.call, evidence, chain)


def _ahead_of(attempt: Attempt, link: Link) -> list[Process]:
    if link.call.is_point_to_point:
        return []
    name, seq_num = link.group.name, link.call.seq_num or 0
    ahead = []
    for process in attempt.members_seen(link.group) or link.group.waiters:
        counters, wait = process.counters.get(name), process.wait_in(name)
        if wait and wait.seq_num is not None and not wait.is_point_to_point:
            passed = wait.seq_num > seq_num
        else:
            passed = not wait and counters is not None and (counters.completed or 0) >= seq_num
        if passed:
            ahead.append(process)
    return ahead


def cycle(links: list[Link]) -> Stall | None:
    """Calls that wait for one another. The odd one is that which the fewest of its members made."""
    held_in = {process: index for index, link in enumerate(links) for process in link.waiters}
    edges = [{held_in[member] for member in link.awaited if member in held_in} - {i} for i, link in enumerate(links)]
    remaining = {index for index, link in enumerate(links) if not link.call.is_point_to_point}
    # Peel off what only waits, and what is only waited for, until the loop is left.
    while peeled := remaining - {i for i in remaining if edges[i] & remaining}.intersection(
        set().union(*(edges[i] for i in remaining))
    ):
        remaining -= peeled
    if not remaining:
        return None
    loop = sorted((links[i] for i in remaining), key=lambda link: len(link.waiters) / link.group.least_size)
    odd, other = loop[0], loop[1]
    shares = [len(link.waiters) / link.group.least_size for link in loop[:2]]
    accounted = all(len(link.waiters) + len(link.awaited) == link.group.least_size for link in loop)
    # Watchdogs of different groups report in any order, so only a dump shows which of a rank's calls came first.
    in_order = all(process.has_dump or len(process.waits) == 1 for link in loop for process in link.waiters)
    named = accounted and in_order and shares[0] < min(shares[1], 0.5)
    evidence = [cite_call(link.waiters, link.call, f" of {group_in_words(link.group)}") for link in loop[:3]]
    # A rank can reach the odd call in good order, because its own partners kept pace. Nobody in the loop waits for it.
    awaited = {member for link in loop[1:] for member in link.awaited}
    strays = [process for process in odd.waiters if process in awaited]
    return Stall("cycle", other.waiters, strays, named, True, odd.group, other.call, odd.call, evidence, loop)


def chain_from(roots: list[Process], links: list[Link]) -> list[Link]:
    """The links that lead to these ranks, nearest first."""
    waiting_for: dict[Process, list[int]] = defaultdict(list)
    for index, link in enumerate(links):
        for member in link.awaited:
            waiting_for[member].append(index)
    chain: list[Link] = []
    used: set[int] = set()
    frontier = roots
    while frontier:
        reached = set(frontier)
        indexes = sorted({index for process in frontier for index in waiting_for[process]} - used)
        used.update(indexes)
        step = [links[i]._replace(awaited=[p for p in links[i].awaited if p in reached]) for i in indexes]
        chain += step
        frontier = [process for link in step for process in link.waiters]
    return chain


def group_in_words(group: Group) -> str:
    if group.name == "0":
        return "the default group"
    return f"group {group.name[:10]}" + (f" ({group.desc})" if group.desc else "")
