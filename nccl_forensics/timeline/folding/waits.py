"""Folding the lines in which a rank says that it waited."""

from ...events import (
    Absentees,
    Desync,
    DumpSignal,
    Echo,
    Event,
    Fingerprint,
    Notice,
    OutOfStep,
    Stack,
    StuckWork,
    WorkStatus,
)
from ...reading import MAX_RANKS
from .. import calls
from ..model import DEFAULT_GROUP, UNKNOWN_GROUP, Call, Counters, Process
from .folder import Folder, timeout_key
from .observers import latest_report

_SHOWS_WAITING = {
    "timeout", "closed", "aborted", "barrier_reached", "awaiting_unique_id", "watchdog_stuck", "going_down",
    "size_differs", "garbage_size",
}  # fmt: skip


def add_stuck_work(folder: Folder, event: StuckWork) -> None:
    if event.speaker.rank is None and _is_repeat(folder, event):
        return
    process, group = _waiter(folder, event)
    call = calls.from_watchdog(event, group or UNKNOWN_GROUP)
    if process.waits and (known := calls.same_call(process, call)):
        calls.merge(known, call)
        known.group = group or known.group
    else:
        process.waits.append(call)


def add_status(folder: Folder, event: WorkStatus) -> None:
    if event.speaker.rank is None and _is_repeat(folder, event):
        return
    process, group = _waiter(folder, event)
    call = Call(event, group or UNKNOWN_GROUP, event.seq_num, backend="nccl")
    if known := calls.same_call(process, call):
        known.event = known.event if known.op else event
        known.group = group or known.group
        if known.is_point_to_point:
            return
    else:
        process.waits.append(call)
    process.counters[group or UNKNOWN_GROUP] = Counters(event, event.last_enqueued, _completed(event))


def _is_repeat(folder: Folder, event: StuckWork | WorkStatus) -> bool:
    """what() repeats a timeout without the prefix that says whose it is."""
    return timeout_key(event) in folder.ranked_timeouts


def _waiter(folder: Folder, event: Event) -> tuple[Process, str | None]:
    """Whose watchdog speaks, and for which group."""
    speaker = event.speaker
    process = folder.last_waiter = folder.lent or folder.owner(event)
    group = calls.group_name(speaker, folder.numbers_are_guids)
    if group is not None and speaker.group_desc:
        folder.descs[group] = speaker.group_desc
    if speaker.group_rank is not None and (group is not None or process.rank != speaker.group_rank):
        folder.group_ranks[group or UNKNOWN_GROUP][process] = speaker.group_rank
    return process, group


def _completed(status: WorkStatus) -> int:
    """2.3 leaves this counter uninitialised until some work completes."""
    sane = status.last_completed < status.seq_num and (status.seq_num == 1 or status.last_completed > 0)
    return max(0, status.last_completed) if sane else status.seq_num - 1


def add_dump_signal(folder: Folder, event: DumpSignal) -> None:
    process = folder.owner(event)
    process.alive = event
    if event.own_alarm:
        folder.waiting_signs[process].append(event)
    enqueued, completed = event.last_enqueued, event.last_completed
    if enqueued is not None and completed is not None and max(enqueued, completed) < 2**62:
        process.counters.setdefault(DEFAULT_GROUP, Counters(event, max(0, enqueued), max(0, completed)))


def add_echo(folder: Folder, event: Echo) -> None:
    process = folder.lent or folder.owner(event)
    process.echoes.append(event)
    if event.kind in _SHOWS_WAITING:
        folder.waiting_signs[process].append(event)
    elif event.kind == "still_alive":
        process.alive = process.alive or event


def add_out_of_step(folder: Folder, event: OutOfStep) -> None:
    if _is_only_a_warning(folder, event):
        return
    process = folder.lent or folder.owner(event)
    if not folder.gave_up(process, event):
        process.witnessed.append(event)
    folder.waiting_signs[process].append(event)
    if event.kind == "batches_differ":
        folder.attempt.notices["uneven_workload"] = Notice(event.origin, event.speaker, "uneven_workload")


def _is_only_a_warning(folder: Folder, event: OutOfStep) -> bool:
    raised = event in folder.line and Stack in map(type, folder.line)
    return not raised and (event.kind == "calls_differ" or folder.passed(event))


def add_fingerprint(folder: Folder, event: Fingerprint) -> None:
    if event.of_peer:
        return
    process = folder.lent or folder.owner(event)
    in_default = event.group_rank in (None, process.rank) and not folder.has_subgroups
    call = calls.from_fingerprint(event, DEFAULT_GROUP if in_default else None)
    if calls.same_call(process, call) is None:
        process.waits.append(call)
    if in_default:
        _add_peers(folder, call)


def _add_peers(folder: Folder, own: Call) -> None:
    for peer in folder.line:
        if isinstance(peer, Fingerprint) and peer.of_peer and (rank := peer.group_rank or 0) < MAX_RANKS:
            folder.hearsay.setdefault(rank, calls.from_hearsay(peer, own))


def add_absentees(folder: Folder, event: Absentees | Desync) -> None:
    if isinstance(event, Absentees) and event.by_observer:
        folder.observations.append(event)
        return
    process = folder.lent or folder.owner(event)
    if isinstance(event, Absentees):
        folder.waiting_signs[process].append(event)
    if _numbers_ranks_globally(folder, process):
        _list_absentees(folder, event)


def _numbers_ranks_globally(folder: Folder, waiter: Process) -> bool:
    return {wait.group for wait in waiter.waits} == {DEFAULT_GROUP} or not folder.has_subgroups


def add_observed_stall(folder: Folder) -> None:
    """One nameless process stands for the waiters, because an observer does not say who they are."""
    if not folder.observations or folder.passed(report := latest_report(folder.observations)):
        return
    folder.attempt.unnamed.append(waiter := Process())
    folder.waiting_signs[waiter].append(report)
    if isinstance(report, OutOfStep):
        waiter.witnessed.append(report)
    else:
        _list_absentees(folder, report)


def _list_absentees(folder: Folder, event: Absentees | Desync) -> None:
    if max(event.ranks) < MAX_RANKS:
        folder.attempt.absentees.append((event, event.ranks))
        for rank in event.ranks:
            folder.rank(rank)
