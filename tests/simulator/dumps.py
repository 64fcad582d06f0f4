"""A process's flight recorder, as the file that its release writes."""

import pickle
import sys
from functools import cache

from tests.simulator.messages import counters

VERSIONS = {"2.4": "2.1", "2.6": "2.4", "2.11": "2.10", "2.14": "2.10"}


def file_name(spec, rank):
    return f"{'comm_lib' if spec.since('2.11') else 'nccl'}_trace_rank_{rank}"


@cache
def _frame(function, file, line):
    return {"name": function, "filename": file, "line": line}


def _entry(spec, rank, record_id, work):
    """Equal strings are one object, because torch's pickler writes each only once."""
    call, group, done = work.call, work.call.group, work.completed is not None
    name = call.name if spec.since("2.6") else call.name.removesuffix("_barrier")
    if call.peer is not None:
        name += f" {group.index(rank)}{'->' if name == 'send' else '<-'}{group.index(call.peer)}"
    dtype = "Byte" if name != call.name and call.peer is None else "Float"
    entry = {
        "frames": [_frame(*frame) for frame in call.frames],
        "record_id": record_id,
        "pg_id": group.local_id,
        "process_group": (sys.intern(str(group.guid)), group.desc),
        "collective_seq_id": work.collectives,
        "p2p_seq_id": work.transfers,
        "op_id": work.collectives + work.transfers,
        "profiling_name": sys.intern(f"nccl:{name}"),
        "time_created_ns": int(work.created * 1e9),
        "input_sizes": [[call.numel]],
        "input_dtypes": [dtype],
        "output_sizes": [[call.numel_out]],
        "output_dtypes": [dtype],
        "state": "completed" if done else "scheduled",
        "time_discovered_started_ns": None,
        "time_discovered_completed_ns": int(work.completed * 1e9) if done else None,
        "retired": done,
        "is_p2p": call.peer is not None,
    }
    if spec.since("2.6"):
        entry["timeout_ms"] = spec.timeout * 1000
    if spec.since("2.11"):
        in_python = bool(call.frames) and call.frames[-1][0] == "<module>"
        entry["thread_name"] = "python" if in_python else "pt_autograd_0"
        entry["thread_id"] = "139721706697024" if in_python else "139707519301312"
    return entry


def dump(spec, process):
    groups = list(dict.fromkeys(work.call.group for work in process.history))
    first = max(0, len(process.history) - spec.ring)
    content = {
        "version": VERSIONS[spec.torch],
        "pg_config": {
            str(group.guid): {"name": str(group.guid), "desc": group.desc, "ranks": str(list(group.ranks))}
            for group in groups
        },
        "entries": [_entry(spec, process.rank, n, work) for n, work in enumerate(process.history[first:], first)],
    }
    if spec.since("2.6"):
        content["pg_status"] = {}
        for group in groups:
            enqueued, completed = counters(spec, process, group)
            content["pg_status"][str(group.local_id)] = {
                "last_enqueued_collective": enqueued,
                "last_started_collective": -1,
                "last_completed_collective": completed,
            }
    if spec.since("2.11"):
        content["comm_lib_version"] = "2.28.9"
    return pickle.dumps(content, protocol=2)
