"""Evidence that comes as one pickle or JSON document, and not as lines."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ..events import Event, Fault, Frame, Launches, Notice, Origin, Speaker, Stack
from ..reading import Block
from .dumps import read_dump, read_pickled_dump
from .snapshots import FORMATS, read_snapshot


def read_document(file: str, block: Block, every_entry: bool = False) -> list[Event]:
    """Raises on a damaged document, with whatever error the damage leads to."""
    if block.kind == "pickle":
        return [read_pickled_dump(file, block.data, every_entry)]
    # ncclras 2.28 leaves out a comma exactly when a rank is missing.
    document = json.loads(re.sub(rb'(\d)(\s+"status")', rb"\1,\2", block.data))
    if isinstance(document, list) and "owns_gil" in document[0]:
        return [_sample(file, Speaker(pid=int(thread["pid"])), thread["frames"]) for thread in document]
    if any(key in document for key in FORMATS):
        return list(read_snapshot(file, document))
    if "communicators" in document:
        return list(_ras_report(file, document))
    return [read_dump(file, document, every_entry)]


def _sample(file: str, speaker: Speaker, innermost_first: list[Any]) -> Stack:
    frames = tuple(Frame(str(f["filename"]), int(f["line"]), str(f["name"])) for f in reversed(innermost_first))
    return Stack(Origin(file, None, f"stack of process {speaker.pid}"), speaker, "sample", frames)


def _ras_report(file: str, document: Any) -> Iterator[Event]:
    for communicator in document["communicators"]:
        for member in communicator.get("missing_ranks", ()):
            origin = Origin(file, None, f"ncclras: process {member['pid']} on {member['host']} does not answer")
            yield Fault(origin, Speaker(), "unreachable", host=str(member["host"]), pid=int(member["pid"]))
        counts = [int(sum(member["collective_counts"].values())) for member in communicator["ranks"]]
        if len(set(counts)) > 1:
            yield Notice(Origin(file, None, f"ncclras: communicator {communicator['hash']}"), Speaker(), "ras_mismatch")
            for member, count in zip(communicator["ranks"], counts, strict=True):
                origin = Origin(file, None, f"ncclras: rank {member['rank']} has launched {count} operations")
                yield Launches(
                    origin, Speaker(), count, 1, int(member["rank"]), int(member["pid"]), str(member["host"])
                )
