"""Adding what flight-recorder dumps and COLL lines say to each process."""

import functools
import re
from collections import defaultdict

from ..events import Dump, NcclCall, StuckWork
from . import calls
from .folding import Folder
from .model import UNKNOWN_GROUP, Call, Counters, Process, Tally


@functools.lru_cache(4096)
def members_of(ranks: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,7}", ranks)))


def add_dumps(folder: Folder) -> dict[str, tuple[int, ...]]:
    """Returns the members of each group that a dump lists."""
    dumps = {process: dump for process, dump in folder.dumps.items() if dump.entries or _has_status(dump)}
    members: dict[str, tuple[int, ...]] = {}
    ids: dict[tuple[str, frozenset[int | None]], int] = {}
    for dump in dumps.values():
        own_ids = frozenset(group.group_id for group in dump.groups if group.last_enqueued is not None)
        for group in dump.groups:
            if group.ranks and group.name not in members:
                members[group.name] = members_of(group.ranks)
            if group.desc:
                folder.descs[group.name] = group.desc
            if group.name and group.group_id is not None:
                ids[group.name, own_ids] = group.group_id
    for process, dump in dumps.items():
        process.has_dump = True
        process.alive = process.alive or dump
        _add_counters(process, dump, ids)
    unsettled = _unsettled(dumps)
    for process, dump in dumps.items():
        _add_entries(process, dump, unsettled)
    return members


def _has_status(dump: Dump) -> bool:
    return any(group.last_enqueued is not None for group in dump.groups)


def _add_counters(process: Process, dump: Dump, ids: dict[tuple[str, frozenset[int | None]], int]) -> None:
    by_id = {group.group_id: group for group in dump.groups if group.last_enqueued is not None}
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
    unsettled = {}
    for name, each in last.items():
        if len(each) > 1:
            lowest = min(seq_num for seq_num, _, _ in each)
            unsettled[name] = lowest + (sum(seq_num == lowest for seq_num, _, _ in each) == 1)
    return unsettled


def _add_entries(process: Process, dump: Dump, unsettled: dict[str, int]) -> None:
    from_text, waits = process.waits, []
    process.history = []
    for entry in dump.entries:
        call = calls.from_entry(dump, entry)
        pending = entry.pending
        if pending is None:
            counters = process.counters.get(entry.group)
            never_launched = counters and counters.completed is not None and entry.seq_num > (counters.enqueued or 0)
            failed_here = entry is dump.entries[-1] and any(wait.seq_num is None for wait in from_text)
            on_gloo = not counters or counters.completed is None
            pending = never_launched or (on_gloo and entry.seq_num >= unsettled.get(entry.group, 2**63)) or failed_here
        if pending:
            waits.append(_with_text(call, from_text))
        else:
            process.history.append(call)
    others = [wait for wait in from_text if wait.seq_num is not None or not waits]
    process.waits = [*_lost_calls(process, dump, waits, others), *waits] if dump.overran else waits + others


def _lost_calls(process: Process, dump: Dump, in_ring: list[Call], from_text: list[Call]) -> list[Call]:
    """The calls that hold the rank up, if the ring starts after them. A number that nothing gives stays open."""
    lost = list(from_text)
    begun_in_ring = {call.group for call in process.history}
    for group in dict.fromkeys(call.group for call in in_ring if not call.is_point_to_point):
        oldest = next(call for call in in_ring if call.group == group)
        counters = process.counters.get(group or "")
        seq_num = counters.completed + 1 if counters and counters.completed is not None else None
        timed_out = type(oldest.event) is StuckWork or any(call.group == group for call in from_text)
        if not timed_out and seq_num != oldest.seq_num and group not in begun_in_ring:
            lost.append(Call(dump, group, seq_num))
    return lost


def _with_text(call: Call, from_text: list[Call]) -> Call:
    """Take the log's account of this call, if there is one, because its line can be quoted."""
    for index, wait in enumerate(from_text):
        in_group = wait.group in (call.group, UNKNOWN_GROUP) or call.group is None
        if in_group and wait.seq_num == call.seq_num and wait.is_point_to_point == call.is_point_to_point:
            calls.merge(from_text.pop(index), call)
            wait.group = call.group if wait.group == UNKNOWN_GROUP else wait.group
            return wait
    return call


def add_tallies(folder: Folder) -> None:
    attempt = folder.attempt
    if any(call.nranks is None for each in folder.nccl_calls.values() for call in each):
        attempt.losses.append(
            "NCCL's lines are torn, as when processes share one debug file, so their counts mean nothing"
        )
        return
    for (process, comm), each in folder.nccl_calls.items():
        inits = folder.communicators.get((process, comm or ""), [])
        collectives: list[NcclCall] = [call for call in each if call.op not in ("Send", "Recv")]
        # Without its Init line the log may have lost its start. With two, the address was reused.
        if len(inits) == 1 and collectives:
            init = inits[0]
            name = init.comm_id or ("world" if init.nranks == folder.identities.world.communicator else None)
            if name and process not in attempt.tallies.setdefault(name, {}):
                attempt.tallies[name][process] = Tally(sum(call.stands_for for call in collectives), collectives)
