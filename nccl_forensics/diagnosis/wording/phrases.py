"""Ranks, calls and durations in plain words, short at any size of job."""

import os
from collections.abc import Iterable

from ...events import Dump, DumpSignal, Frame, StuckWork, WorkStatus
from ...timeline import DEFAULT_GROUP, Call, Group, Process, Ranks
from ...timeline.facts import is_gradient_sized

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


def shortened(text: str, characters: int) -> str:
    return text if len(text) <= characters else text[: characters - 3] + "..."


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.3g} h"


def call_in_words(call: Call) -> str:
    """Such as "a barrier" or "an all-reduce of 18,696 elements"."""
    if call.is_barrier:
        return "a barrier"
    if "buffer_sync" in call.site.phases:
        return "DDP's buffer broadcast"
    if call.op is None:
        return _without_an_op(call)
    if call.op == "ALLREDUCE" and call.numel and "backward" in call.site.phases:
        return "the gradient all-reduce"
    return "a gradient-sized all-reduce" if is_gradient_sized(call) else _with_its_size(call, call.op)


def _without_an_op(call: Call) -> str:
    if getattr(call.event, "kind", None) == "size_differs":
        return "a call whose size did not match"
    return (
        "the backward pass"
        if "backward" in call.site.phases
        else "another collective"
        if call.hearsay
        else "a collective"
    )


def _with_its_size(call: Call, op: str) -> str:
    name = _OP_WORDS.get(op, op.strip("_").lower().replace("_", "-"))
    if call.numel == 1:
        return f"a one-element {name}"
    name = f"{'an' if name[0] in 'aeiou' else 'a'} {name}"
    if call.shape and len(call.shape) > 1:
        return f"{name} of shape {list(call.shape)}"
    return f"{name} of {call.numel:,} elements" if call.numel else name


def numbering_offset(call: Call) -> int:
    """The watchdog counts calls from 1, as `seq_num` does. TORCH_DISTRIBUTED_DEBUG=DETAIL counts them from 0."""
    return int(call.seq_num is not None and not isinstance(call.event, (StuckWork, WorkStatus, DumpSignal, Dump)))


def at_number(call: Call) -> str:
    if call.seq_num is None or (call.is_point_to_point and not call.seq_num):
        return ""
    return f" at collective #{call.seq_num - numbering_offset(call)}"


def place(call: Call) -> str:
    return frame_in_words(call.site.user_frames)


def frame_in_words(frames: tuple[Frame, ...]) -> str:
    """Such as " in save_checkpoint (train.py:11)"."""
    if not frames:
        return ""
    file, line, function, _ = frames[-1]
    where = f"{os.path.basename(file)}:{line}"
    return f" at {where}" if function == "<module>" else f" in {function} ({where})"


def group_in_words(group: Group) -> str:
    if group.name == DEFAULT_GROUP:
        return "the default group"
    return f"group {group.name[:10]}" + (f" ({group.desc})" if group.desc else "")
