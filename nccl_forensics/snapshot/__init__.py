"""Taking the stacks of a live job. It only reads: no process is signalled, paused or changed."""

import json
import os
import socket
from datetime import datetime
from pathlib import Path

FORMAT_VERSION = 1


def take_snapshot(pid: int | None, folder: Path, interval_s: float) -> tuple[Path, list[str]]:
    """The file that was written, and what could not be read."""
    from .processes import find_ranks
    from .stacks import sample_ranks

    ranks = find_ranks(pid)
    folder.mkdir(parents=True, exist_ok=True)
    processes = sample_ranks(ranks, interval_s)
    host, now = socket.gethostname(), datetime.now()
    document = {
        "nccl_forensics_snapshot": FORMAT_VERSION,
        "host": host,
        "time": now.isoformat(timespec="seconds"),
        "interval_s": interval_s,
        "processes": processes,
    }
    path = folder / f"snapshot_{now:%Y%m%d-%H%M%S}_{host}_{os.getpid()}.json"
    # Other nodes read this folder meanwhile, and skip this suffix.
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(document, indent=1), encoding="utf-8")
    partial.replace(path)
    return path, [f"no stack of process {each['pid']}: {each['error']}" for each in processes if each["error"]]
