"""The groups that ranks wait in."""

from collections import defaultdict
from collections.abc import Sequence

from .folding import Folder
from .model import DEFAULT_GROUP, UNKNOWN_GROUP, Attempt, Call, Group, Process


def build_groups(folder: Folder, members: dict[str, tuple[int, ...]]) -> None:
    groups = folder.attempt.groups
    waits = [(process, wait) for process in _waiters(folder.attempt) for wait in process.waits]
    calls = [wait for _, wait in waits]
    _set_side_groups_apart(calls)
    names = _Names(folder, calls)
    for process, wait in waits:
        if (name := names.settle(process, wait)) is None:
            continue
        if name not in groups:
            groups[name] = _group(folder, name, members.get(name), name not in names.printed)
        _join(groups[name], process, wait)


def _waiters(attempt: Attempt) -> list[Process]:
    """Beside ranks that are named, a nameless waiter is likely to be one of them again."""
    return [p for p in attempt.ranks.values() if p.waits] or [p for p in attempt.unnamed if p.waits]


def _set_side_groups_apart(waits: list[Call]) -> None:
    """Where some ranks wait in NCCL, a Gloo group is another group, and its messages do not say which."""
    if any(wait.backend == "nccl" for wait in waits):
        for wait in waits:
            if wait.backend == "gloo":
                wait.group = None


class _Names:
    """Which group a call is in, where its line names none or gives only a process's own id for it."""

    def __init__(self, folder: Folder, calls: list[Call]) -> None:
        self.printed = {call.group for call in calls} - {None, UNKNOWN_GROUP}
        self._has_subgroups = folder.has_subgroups
        self._shared_ids = _shared_ids(folder)
        self._by_number: dict[int | None, set[str | None]] = defaultdict(set)
        for call in calls:
            if call.group in self.printed and call.seq_num is not None:
                self._by_number[call.seq_num].add(call.group)

    def settle(self, process: Process, wait: Call) -> str | None:
        if wait.group == UNKNOWN_GROUP:
            wait.group = self._guess(wait)
            if wait.group and UNKNOWN_GROUP in process.counters:
                process.counters[wait.group] = process.counters.pop(UNKNOWN_GROUP)
        if wait.group in self._shared_ids:
            wait.group = None
        return wait.group

    def _guess(self, wait: Call) -> str | None:
        if self._has_subgroups:
            return None
        fitting = {DEFAULT_GROUP} if self.printed <= {DEFAULT_GROUP} else self._by_number.get(wait.seq_num, set())
        return next(iter(fitting)) if len(fitting) == 1 else None


def _shared_ids(folder: Folder) -> set[str]:
    """Sibling groups have one local id, so the id of a subgroup does not show who is in it together."""
    return {name for name, ranks in folder.group_ranks.items() if name.startswith("id ") and not _keeps_numbers(ranks)}


def _keeps_numbers(group_ranks: dict[Process, int]) -> bool:
    return all(process.rank == number for process, number in group_ranks.items())


def _group(folder: Folder, name: str, members: Sequence[int] | None, assumed: bool) -> Group:
    numbers = folder.group_ranks.get(name, {})
    # Libraries make their own copy of the world, in which every rank keeps its number.
    is_world = len(numbers) > max(2, folder.attempt.world_size // 2) and _keeps_numbers(numbers)
    if members is None and (name == DEFAULT_GROUP or is_world):
        members = range(folder.attempt.world_size)
    least_size = max(2, len(members or ()), max(numbers.values(), default=0) + 1)
    return Group(name, folder.descs.get(name), members, least_size, assumed=assumed)


def _join(group: Group, process: Process, wait: Call) -> None:
    if not group.waiters or group.waiters[-1] is not process:
        group.waiters.append(process)
    group.least_size = max(group.least_size, _size_implied(wait))


def _size_implied(wait: Call) -> int:
    """A gather multiplies its input by the size of its group, and a scatter divides it."""
    if not wait.numel or not wait.numel_out or "ALLTOALL" in (wait.op or ""):
        return 0
    ratio = max(wait.numel, wait.numel_out) // min(wait.numel, wait.numel_out)
    return ratio if ratio <= 2**20 else 0
