"""The files that `snapshot` and `run` write. docs/live.md gives the formats, of which the second extends the first."""

import functools
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from ..events import (
    Caught,
    Dump,
    DumpedGroup,
    Event,
    Frame,
    Identity,
    LoaderPass,
    Origin,
    Record,
    SharedFrames,
    Speaker,
    Stack,
    to_clock,
)
from ..reading import MAX_RANKS
from .dumps import read_dump

FORMATS = {"nccl_forensics_snapshot": 1, "nccl_forensics_record": 1}
_WITH_SAMPLES = ("waiting", "busy")


def read_snapshot(file: str, document: Any) -> Iterator[Event]:
    key = next(key for key in FORMATS if key in document)
    kind = key.rpartition("_")[2]
    if document[key] != FORMATS[key]:
        raise ValueError(f"{kind} format {document[key]} needs a newer nccl-forensics")
    host, clock = str(document["host"]), to_clock(datetime.fromisoformat(document["time"]))
    for process in document["processes"]:
        pid, rank, local_rank, world_size = (
            None if process[name] is None else abs(int(process[name]))
            for name in ("pid", "rank", "local_rank", "world_size")
        )
        speaker, origin = Speaker(rank=rank, host=host, pid=pid), Origin(file, None, f"process {pid} on {host}", clock)
        yield Identity(origin, speaker, "snapshot", rank, local_rank, host, pid, None, world_size)
        stacks = [_with_its_worker(_frames(stack), process) for stack in process["stacks"] if stack]
        if process.get("state", "busy") in _WITH_SAMPLES:
            moved = len(stacks) > 1 if process["samples"] > 1 else None
            yield from (Stack(_at(origin, frames), speaker, "sample", frames, moved=moved) for frames in stacks)
        if kind == "record":
            yield from _recorded(origin, speaker, process, stacks[-1] if stacks else ())


def _frames(stack: list[Any]) -> tuple[Frame, ...]:
    return _shared(tuple((each["file"], each["line"], each["function"], each["source"]) for each in stack))


@functools.lru_cache(4096)
def _shared(rows: tuple[tuple[Any, ...], ...]) -> tuple[Frame, ...]:
    return SharedFrames(Frame(str(file), int(line), str(name), str(source)) for file, line, name, source in rows)


def _at(origin: Origin, frames: tuple[Frame, ...]) -> Origin:
    where = f", in {frames[-1].function}, line {frames[-1].line}: {frames[-1].source}" if frames else ""
    return replace(origin, text=origin.text + where)


def _with_its_worker(frames: tuple[Frame, ...], process: Any) -> tuple[Frame, ...]:
    """A rank that waits for a batch is held up where the worker that fetches it stands."""
    if not any(frame.function == "_next_data" for frame in frames):
        return frames
    for worker in process.get("workers", ()):
        stack = _frames(worker["stack"])
        names = [frame.function for frame in stack]
        if "_worker_loop" in names and "fetch" in names[(start := names.index("_worker_loop")) :]:
            return frames + stack[start:]
    return frames


def _recorded(origin: Origin, speaker: Speaker, process: Any, frames: tuple[Frame, ...]) -> Iterator[Event]:
    ring, state = process["flight_recorder"], str(process["state"])
    backend = str(ring["entries"][-1]["profiling_name"]).partition(":")[0] if ring else None
    passes = tuple(
        LoaderPass(
            int(p["site"]),
            int(p["number"]),
            int(p["batches"]),
            p["length"] and int(p["length"]),
            bool(p["spent"]),
            bool(p["open"]),
            _frames(p["stack"]),
        )
        for p in process["loaders"]
    )
    caught = tuple(
        Caught(str(each["exception"]), stack, depth, int(each["handler_line"]), int(each["times"]))
        for each in process["caught"]
        if 0 <= (depth := int(each["depth"])) < len(stack := _frames(each["stack"]))
    )
    exception = process["exception"] and str(process["exception"])
    started, version, waited_s = str(process["started"]), str(process["torch"]), float(process["waited_s"])
    yield Record(
        _at(origin, frames), speaker, state, started, version, waited_s, exception, frames, passes, caught, backend
    )
    if ring and state in _WITH_SAMPLES:
        dump = _settled(read_dump(origin.file, ring), frames if backend == "gloo" else None, state == "waiting")
        # Gloo's sends and monitored barriers leave no entry, and such a dump would make a waiter seem idle.
        if state == "busy" or any(entry.pending for entry in dump.entries):
            yield replace(dump, speaker=speaker, groups=_with_members(dump, process), overran=False)


def _settled(dump: Dump, stack: tuple[Frame, ...] | None, waits: bool) -> Dump:
    """It was taken before any timeout, so a retired call is a finished one. Under Gloo the CPU stands in the call."""
    entries = (each._replace(pending=waits and each.pending is not (None if stack else False)) for each in dump.entries)
    return replace(
        dump, entries=tuple(each._replace(frames=stack) if each.pending and stack else each for each in entries)
    )


def _with_members(dump: Dump, process: Any) -> tuple[DumpedGroup, ...]:
    """The flight recorder lists none under Gloo."""
    members = process["groups"]
    return tuple(
        group._replace(ranks=_listed(tuple(members[group.name] or ()), process["world_size"]))
        if group.name in members and group.name != "0"
        else group
        for group in dump.groups
    )


@functools.lru_cache(4096)
def _listed(ranks: tuple[int, ...], world_size: int) -> str:
    return str(list(ranks or range(min(world_size, MAX_RANKS))))
