"""What torch tells of the process groups. Nearly all of it is private, so each part is tried and may be missing."""

from __future__ import annotations

import contextlib
import os
import pickle
import re
import sys
import time
from typing import Any

_KEPT_PENDING, _KEPT_LAST = 16, 32
_ENTRY_KEYS = {
    "collective_seq_id", "seq_id", "p2p_seq_id", "is_p2p", "record_id", "pg_id", "process_group", "profiling_name",
    "input_sizes", "input_dtypes", "state", "retired", "time_created_ns", "frames",
}  # fmt: skip
_RING_SIZES = ("TORCH_NCCL_TRACE_BUFFER_SIZE", "TORCH_FR_BUFFER_SIZE")


def torch_version() -> str:
    return str(getattr(sys.modules.get("torch.version"), "__version__", ""))


def turn_on_the_flight_recorder() -> None:
    """It came with 2.2, and is on by default from 2.11, where the old name of its size draws a warning."""
    release = tuple(map(int, re.findall(r"\d+", torch_version())[:2]))
    if (2, 2) <= release < (2, 11) and not any(name in os.environ for name in _RING_SIZES):
        os.environ[_RING_SIZES[0]] = "2000"


def _c10d() -> Any:
    return sys.modules["torch.distributed.distributed_c10d"]


def _table(name: str) -> list[tuple[Any, Any]]:
    """A copy, since the job may be making a group."""
    c10d = _c10d()
    return list((getattr(c10d._world, name) if hasattr(c10d, "_world") else getattr(c10d, "_" + name)).items())


def identity() -> tuple[int, int] | None:
    """The rank and the world size, while the default group exists. mp.spawn sets no variable that gives them."""
    with contextlib.suppress(Exception):
        return int(_c10d().get_rank()), int(_c10d().get_world_size())
    return None


def counters() -> dict[str, int]:
    """How many calls each group has made."""
    found = {}
    with contextlib.suppress(Exception):
        for group, name in _table("pg_names"):
            with contextlib.suppress(Exception):  # a group that this rank is not in, or a backend that does not count
                found[str(name)] = int(group._get_sequence_number_for_group())
    return found


def members() -> dict[str, list[int] | None]:
    """None for a group of all ranks."""
    with contextlib.suppress(Exception):
        names, everyone = dict(_table("pg_names")), _c10d().get_world_size()
        groups = ((names[group], ranks) for group, ranks in _table("pg_group_ranks") if group in names)
        return {str(name): None if len(ranks) == everyone else list(ranks) for name, ranks in groups}
    return {}


def flight_recorder(with_frames: bool = False) -> dict[str, Any] | None:
    """The pending and the last entries. Gloo's and NCCL's are in separate rings, and NCCL's come first.

    Frames make torch import its compiler, which takes seconds. Only NCCL needs them, because its CPU runs ahead.
    """
    dumps = [_dump("_dump_nccl_trace", with_frames), _dump("_dump_fr_trace", False)]
    used = [dump for dump in dumps if dump.get("entries")]
    if not used:
        return None
    chosen = next((dump for dump in used if pending(dump)), used[0])
    kept = {id(each) for each in (*pending(chosen)[:_KEPT_PENDING], *chosen["entries"][-_KEPT_LAST:])}
    entries = [{key: each[key] for key in _ENTRY_KEYS & each.keys()} for each in chosen["entries"] if id(each) in kept]
    return {"entries": entries, "pg_status": chosen.get("pg_status", {})}


def _dump(name: str, with_frames: bool) -> dict[str, Any]:
    with contextlib.suppress(Exception):
        read = getattr(sys.modules["torch._C._distributed_c10d"], name)
        return dict(pickle.loads(read(includeStackTraces=with_frames)))
    return {}


def pending(dump: dict[str, Any]) -> list[dict[str, Any]]:
    """Gloo's state never changes, and NCCL's watchdog retires a finished call a moment later."""
    return [each for each in dump["entries"] if not each.get("retired") and each.get("state") != "completed"]


def waited_s(dump: dict[str, Any]) -> float | None:
    return max((time.time() - each.get("time_created_ns", 0) / 1e9 for each in pending(dump)), default=None)


def is_of_nccl(dump: dict[str, Any]) -> bool:
    return bool(dump["entries"][-1].get("profiling_name", "").startswith("nccl"))
