"""Ranks, calls and durations in plain words, short at any size of job."""

import os
from collections.abc import Iterable

from ..timeline import Call, Process, Ranks

GRADIENT_ELEMENTS = 256
_MAX_RUNS = 6
_OP_WORDS = {
    "ALLREDUCE": "all-reduce", "ALLGATHER": "all-gather", "_ALLGATHER_BASE": "all-gather", "ALLTOALL": "all-to-all",
    "ALLTOALL_BASE": "all-to-all", "_REDUCE_SCATTER_BASE": "reduce-scatter", "COALESCED": "batch of calls",
}  # fmt: skip


def runs(numbers: Iterable[int]) -> tuple[tuple[int, int], ...]:
    return Ranks.of(numbers).runs


def rank_list(ranks: Iterable[int], limit: int = _MAX_RUNS) -> str:
    """Such as "0-4095, 4104"."""
    found = runs(ranks)
    text = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in found[:limit])
    rest = sum(last - first + 1 for first, last in found[limit:])
    return f"{text} and {rest:,} more" if rest else text


def ranks_in_words(ranks: list[int] | Ranks) -> str:
    if len(ranks) == 2:
        return f"ranks {min(ranks)} and {max(ranks)}"
    if len(ranks) > 64 or len(runs(ranks)) > 3:
        return f"{len(ranks):,} ranks"
    return f"rank{'s' * (len(ranks) > 1)} {rank_list(ranks)}"


def ranks_of(processes: Iterable[Process]) -> list[int]:
    return sorted([process.rank for process in processes if process.rank is not None])


def who(processes: list[Process]) -> str:
    if ranks := ranks_of(processes):
        return ranks_in_words(ranks)
    if len(processes) != 1:
        return f"{len(processes)} processes" if processes else "some rank"
    if processes[0].local_rank is not None:
        return f"local rank {processes[0].local_rank} of some node"
    return "one process" if processes[0].pid is None else f"process {processes[0].pid}"


def verb(processes: list[Process], singular: str, plural: str) -> str:
    return plural if (len(ranks_of(processes)) or len(processes)) > 1 else singular


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?", "!")) else ".")


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.3g} h"


def call_in_words(call: Call) -> str:
    """Such as "a barrier" or "an all-reduce of 18,696 elements"."""
    phases = call.site.phases
    if call.is_barrier:
        return "a barrier"
    if "buffer_sync" in phases:
        return "DDP's buffer broadcast"
    if getattr(call.event, "kind", None) == "size_differs" and call.op is None:
        return "a call whose size did not match"
    if call.op is None:
        return "the backward pass" if "backward" in phases else "another collective" if call.hearsay else "a collective"
    if call.op == "ALLREDUCE" and call.numel and "backward" in phases:
        return "the gradient all-reduce"
    if call.op == "ALLREDUCE" and not call.frames and (call.numel or 0) >= GRADIENT_ELEMENTS:
        return "a gradient-sized all-reduce"
    name = _OP_WORDS.get(call.op, call.op.strip("_").lower().replace("_", "-"))
    if call.numel == 1:
        return f"a one-element {name}"
    name = f"{'an' if name[0] in 'aeiou' else 'a'} {name}"
    if call.shape and len(call.shape) > 1:
        return f"{name} of shape {list(call.shape)}"
    return f"{name} of {call.numel:,} elements" if call.numel else name


def at_number(call: Call) -> str:
    return (
        ""
        if call.seq_num is None or (call.is_point_to_point and not call.seq_num)
        else f" at collective #{call.seq_num}"
    )


def place(call: Call) -> str:
    """Such as " in save_checkpoint (train.py:11)"."""
    if not (frames := call.site.user_frames):
        return ""
    file, line, function, _ = frames[-1]
    where = f"{os.path.basename(file)}:{line}"
    return f" ({where})" if function == "<module>" else f" in {function} ({where})"
