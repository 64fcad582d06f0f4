"""Turning each kind of evidence about a collective into a Call."""

import functools
import math

from ..events import Dump, DumpSignal, Entry, Event, Fingerprint, Issued, Speaker, Stack, StuckWork, WorkStatus
from .model import DEFAULT_GROUP, UNKNOWN_GROUP, Backend, Call, Process
from .runs.clocks import YEAR

# When two fingerprints differ in length, the peer's length is printed as if it were an OpType.
_LENGTH_OF_A_BARRIER = {True: "REDUCE", False: "ALLREDUCE_COALESCED"}
_SPELLINGS = {
    "ALL_REDUCE_BARRIER": "BARRIER",
    "ALL_REDUCE": "ALLREDUCE",
    "ALL_GATHER": "ALLGATHER",
    "ALL_TO_ALL": "ALLTOALL",
}


def group_name(speaker: Speaker, numbers_are_guids: bool) -> str | None:
    """2.4 prints `[PG 3` with the GUID, and 2.3 with a local id that sibling groups share."""
    if speaker.group is not None:
        return speaker.group
    if speaker.group_id is None:
        return None
    return str(speaker.group_id) if numbers_are_guids or speaker.group_id == 0 else f"id {speaker.group_id}"


def backend_of(event: Event) -> Backend | None:
    """Only Gloo has a monitored barrier."""
    if isinstance(event, (StuckWork, WorkStatus, DumpSignal)):
        return "nccl"
    text = event.origin.text
    if "gloo/" in text or "Gloo" in text or "monitoredBarrier" in text or _is_in_a_monitored_barrier(event):
        return "gloo"
    return "nccl" if "NCCL" in text else None


def _is_in_a_monitored_barrier(event: Event) -> bool:
    return isinstance(event, Stack) and bool(event.frames) and event.frames[-1].function == "monitored_barrier"


def from_watchdog(event: StuckWork, group: str | None) -> Call:
    call = Call(event, group, event.seq_num, event.op, event.numel_in, event.numel_out, backend="nccl")
    if event.timed_out:  # an NCCL error ends the work at any moment
        call.timeout_ms, waited_ms = event.timeout_ms, event.ran_ms or event.timeout_ms
        if event.origin.clock is not None and waited_ms and waited_ms < 1000 * YEAR:
            call.began = event.origin.clock - round(waited_ms / 1000)
    return call


def from_fingerprint(event: Fingerprint | Issued, group: str | None) -> Call:
    seq_num = None if event.calls_before is None else event.calls_before + 1
    numel = None if event.shape is None else math.prod(event.shape)
    mismatch = isinstance(event, Fingerprint) and event.mismatch
    return Call(event, group, seq_num, event.op, numel, shape=event.shape, dtype=event.dtype, mismatch=mismatch)


def from_hearsay(peer: Fingerprint, own: Call) -> Call:
    call = from_fingerprint(peer, own.group)
    call.hearsay, call.seq_num = True, own.seq_num
    if peer.shape is None and not peer.calls_before and peer.op != "BARRIER":
        call.op = "BARRIER" if peer.op == _LENGTH_OF_A_BARRIER[peer.calls_before is not None] else None
    return call


@functools.lru_cache(256)
def _as_the_watchdog_spells(op: str) -> str:
    op = op.upper()
    for old, new in _SPELLINGS.items():
        op = op.replace(old, new)
    return op


def from_entry(dump: Dump, entry: Entry) -> Call:
    op = _as_the_watchdog_spells(entry.op)
    numel = None if entry.shape is None else math.prod(entry.shape)
    group = entry.group if not entry.group.startswith("id ") else None
    return Call(
        dump, group, entry.seq_num, op, numel, None, entry.shape, entry.dtype, entry.frames, entry.timeout_ms,
        peer=entry.peer,
    )  # fmt: skip


def merge(known: Call, new: Call) -> None:
    """Add what a second account of the same call says. A dump names a barrier, and the watchdog does not."""
    if known.op is None:
        known.event = new.event
    if known.op is None or new.op == "BARRIER":
        known.op = new.op
    if known.group is None or (known.group == DEFAULT_GROUP and new.group):
        known.group = new.group
    _fill_blanks(known, new)


def _fill_blanks(known: Call, new: Call) -> None:
    for name in ("numel", "numel_out", "shape", "dtype", "timeout_ms", "began", "peer", "backend"):
        if getattr(known, name) is None:
            setattr(known, name, getattr(new, name))
    known.frames = known.frames or new.frames


def same_call(process: Process, call: Call) -> Call | None:
    for wait in reversed(process.waits):
        if wait.seq_num == call.seq_num and _may_be_alike(wait, call) and not _are_two_works(wait, call):
            return wait
    return None


def _may_be_alike(wait: Call, call: Call) -> bool:
    same_group = wait.group == call.group or UNKNOWN_GROUP in (wait.group, call.group)
    return same_group and (call.op is None or wait.op in (None, call.op))


def _are_two_works(wait: Call, call: Call) -> bool:
    return wait.numel != call.numel and _has_run_time(call.event) and _has_run_time(wait.event)


def _has_run_time(event: Event) -> bool:
    return type(event) is StuckWork and event.ran_ms is not None
