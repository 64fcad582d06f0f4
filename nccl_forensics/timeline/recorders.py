"""Adding what flight-recorder dumps say to each process."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable

from ..events import Dump, DumpedGroup, Entry, StuckWork
from . import calls
from .folding import Folder
from .model import UNKNOWN_GROUP, Call, Counters, Process

_GroupIds = dict[tuple[str, frozenset[int | None]], int]
"""A group's local id, by its name and all the ids that its process has."""


@functools.lru_cache(4096)
def members_of(ranks: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,7}", ranks)))


def add_dumps(folder: Folder) -> dict[str, tuple[int, ...]]:
    """Returns the members of each group that a dump lists."""
    dumps = {process: dump for process, dump in folder.dumps.items() if dump.entries or _statuses(dump)}
    ids, unsettled = _group_ids(dumps.values()), _unsettled(dumps)
    for process, dump in dumps.items():
        process.has_dump = True
        process.alive = process.alive or dump
        _add_counters(process, dump, ids)
        _add_entries(process, dump, unsettled)
    return _describe_groups(folder, dumps.values())


def _describe_groups(folder: Folder, dumps: Iterable[Dump]) -> dict[str, tuple[int, ...]]:
    members: dict[str, tuple[int, ...]] = {}
    for dump in dumps:
        for group in dump.groups:
            if group.ranks and group.name not in members:
                members[group.name] = members_of(group.ranks)
            if group.desc:
                folder.descs[group.name] = group.desc
    return members


def _group_ids(dumps: Iterable[Dump]) -> _GroupIds:
    ids: _GroupIds = {}
    for dump in dumps:
        own_ids = frozenset(_statuses(dump))
        for group in dump.groups:
            if group.name and group.group_id is not None:
                ids[group.name, own_ids] = group.group_id
    return ids


def _statuses(dump: Dump) -> dict[int | None, DumpedGroup]:
    return {group.group_id: group for group in dump.groups if group.last_enqueued is not None}


def _add_counters(process: Process, dump: Dump, ids: _GroupIds) -> None:
    by_id = _statuses(dump)
    own_ids = frozenset(by_id)
    for group in dump.groups:
        # A group with no entry left has no link to its status. A peer with the same set of ids supplies it.
        status = by_id.get(ids.get((group.name, own_ids), -1) if group.group_id is None else group.group_id)
        if group.name and status and (status is group or not status.name):
            process.counters[group.name] = Counters(dump, status.last_enqueued, status.last_completed)


def _unsettled(dumps: dict[Process, Dump]) -> dict[str, int]:
    """For Gloo, whose entries have no state: the first number in each group on which the ranks' last calls differ."""
    last: dict[str, set[tuple[int, str, object]]] = defaultdict(set)
    for dump in dumps.values():
        newest = {entry.group: entry for entry in dump.entries if entry.pending is not False}
        for name, entry in newest.items():
            last[name].add((entry.seq_num, entry.op, entry.shape))
    return {name: _first_difference(each) for name, each in last.items() if len(each) > 1}


def _first_difference(last_calls: set[tuple[int, str, object]]) -> int:
    numbers = [seq_num for seq_num, _, _ in last_calls]
    return min(numbers) + (numbers.count(min(numbers)) == 1)


def _add_entries(process: Process, dump: Dump, unsettled: dict[str, int]) -> None:
    from_text, waits = process.waits, []
    process.history = []
    for entry in dump.entries:
        call = calls.from_entry(dump, entry)
        pending = entry.pending
        if pending is None:
            pending = _seems_pending(process, entry, unsettled) or _failed_at(dump, entry, from_text)
        if pending:
            waits.append(_with_text(call, from_text))
        else:
            process.history.append(call)
    process.waits = _all_waits(process, dump, waits, from_text)


def _seems_pending(process: Process, entry: Entry, unsettled: dict[str, int]) -> bool:
    """For an entry with no state: NCCL never launched it, or Gloo's ranks do not agree on it."""
    counters = process.counters.get(entry.group)
    if counters and counters.completed is not None:
        return entry.seq_num > (counters.enqueued or 0)
    return entry.seq_num >= unsettled.get(entry.group, 2**63)


def _failed_at(dump: Dump, entry: Entry, from_text: list[Call]) -> bool:
    return entry is dump.entries[-1] and any(wait.seq_num is None for wait in from_text)


def _all_waits(process: Process, dump: Dump, in_ring: list[Call], from_text: list[Call]) -> list[Call]:
    others = [wait for wait in from_text if wait.seq_num is not None or not in_ring]
    return [*_lost_calls(process, dump, in_ring, others), *in_ring] if dump.overran else in_ring + others


def _lost_calls(process: Process, dump: Dump, in_ring: list[Call], from_text: list[Call]) -> list[Call]:
    """The calls that hold the rank up, if the ring starts after them. A number that nothing gives stays open."""
    lost = list(from_text)
    accounted_for = {call.group for call in (*process.history, *from_text)}
    for oldest in _oldest_of_each_group(in_ring):
        seq_num = _first_uncompleted(process, oldest.group)
        if type(oldest.event) is not StuckWork and seq_num != oldest.seq_num and oldest.group not in accounted_for:
            lost.append(Call(dump, oldest.group, seq_num))
    return lost


def _oldest_of_each_group(waits: list[Call]) -> list[Call]:
    """Of those in which a collective is pending."""
    oldest = {call.group: call for call in reversed(waits)}
    return [oldest[group] for group in dict.fromkeys(call.group for call in waits if not call.is_point_to_point)]


def _first_uncompleted(process: Process, group: str | None) -> int | None:
    counters = process.counters.get(group or "")
    return counters.completed + 1 if counters and counters.completed is not None else None


def _with_text(call: Call, from_text: list[Call]) -> Call:
    """Take the log's account of this call, if there is one, because its line can be quoted."""
    for index, wait in enumerate(from_text):
        in_group = wait.group in (call.group, UNKNOWN_GROUP) or call.group is None
        if in_group and wait.seq_num == call.seq_num and wait.is_point_to_point == call.is_point_to_point:
            calls.merge(from_text.pop(index), call)
            wait.group = call.group if wait.group == UNKNOWN_GROUP else wait.group
            return wait
    return call
