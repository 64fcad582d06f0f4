"""The files that `nccl-forensics snapshot` writes. docs/live.md gives the format."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from ..events import Event, Frame, Identity, Origin, Speaker, Stack, to_clock

_KNOWN_VERSION = 1


def read_snapshot(file: str, document: Any) -> Iterator[Event]:
    if (version := document["nccl_forensics_snapshot"]) != _KNOWN_VERSION:
        raise ValueError(f"snapshot format {version} needs a newer nccl-forensics")
    host, clock = str(document["host"]), to_clock(datetime.fromisoformat(document["time"]))
    for process in document["processes"]:
        pid, rank, local_rank, world_size = (
            None if process[name] is None else abs(int(process[name]))
            for name in ("pid", "rank", "local_rank", "world_size")
        )
        speaker, name = Speaker(rank=rank, host=host, pid=pid), f"process {pid} on {host}"
        yield Identity(
            Origin(file, None, name, clock), speaker, "snapshot", rank, local_rank, host, pid, None, world_size
        )
        moved = len(process["stacks"]) > 1 if process["samples"] > 1 else None
        for stack in process["stacks"]:
            frames = tuple(Frame(str(f["file"]), int(f["line"]), str(f["function"]), str(f["source"])) for f in stack)
            where = f"{frames[-1].function}, line {frames[-1].line}: {frames[-1].source}"
            yield Stack(Origin(file, None, f"{name}, in {where}", clock), speaker, "sample", frames, moved=moved)
