"""Records as `run` writes them, for a small DDP program."""

import json

TORCH = "/env/site-packages/torch"


def stack(*frames):
    return [{"file": file, "line": line, "function": function, "source": ""} for file, line, function in frames]


def in_main(line, *inner):
    return stack(("/job/train.py", 60, "<module>"), ("/job/train.py", line, "main"), *inner)


def c10d(function):
    return f"{TORCH}/distributed/distributed_c10d.py", 900, function


# Each place is a stack, and the call that is pending there.
BACKWARD = in_main(24, (f"{TORCH}/_tensor.py", 500, "backward")), "all_reduce", [[5000]]
BARRIER = in_main(40, c10d("barrier")), "barrier", []
GATHER = in_main(33, ("/job/scoring.py", 58, "evaluate"), c10d("all_gather")), "all_gather", [[8]]
SAVING = in_main(42, ("/job/train.py", 8, "save_checkpoint")), None, None
LOADING = in_main(21, (f"{TORCH}/utils/data/dataloader.py", 1400, "_next_data")), None, None


def loader(batches, spent=False, number=1, is_open=None, site=1, length=None):
    is_open = not spent if is_open is None else is_open
    return {
        "site": site,
        "number": number,
        "batches": batches,
        "length": length,
        "spent": spent,
        "open": is_open,
        "stack": in_main(21),
    }


def caught(line, handler_line, *inner, exception="KeyError"):
    return {
        "exception": exception,
        "stack": in_main(line, *inner),
        "depth": 1,
        "handler_line": handler_line,
        "times": 1,
    }


def entry(seq_num, op, sizes, is_pending, backend):
    state = "completed" if backend == "nccl" and not is_pending else "scheduled"
    return {
        "pg_id": 0, "process_group": ["0", "default_pg"], "collective_seq_id": seq_num, "p2p_seq_id": 0, "is_p2p": False,
        "record_id": seq_num - 1, "profiling_name": f"{backend}:{op}", "input_sizes": sizes, "input_dtypes": [],
        "state": state, "retired": not is_pending, "time_created_ns": 1_790_000_000 * 10**9,
    }  # fmt: skip


def record(rank, world_size, place, backend="gloo", day=1, **fields):
    frames, op, sizes = place or (None, None, None)
    entries = [entry(30, "all_reduce", [[5000]], False, backend)]
    if op:
        entries.append(entry(31, op, sizes, True, backend))
        if backend == "nccl" and place is not BACKWARD:
            entries[-1]["frames"] = [
                {"filename": f["file"], "line": f["line"], "name": f["function"]} for f in frames[::-1]
            ]
    status = {"0": {"last_enqueued_collective": 30 + bool(op), "last_completed_collective": 30}}
    process = {
        "pid": 100 + rank % 8, "rank": rank, "local_rank": rank % 8, "world_size": world_size,
        "started": f"2026-03-{day:02}T10:00:00", "torch": "2.13.0", "state": "waiting" if op else "busy" if place else "left",
        "waited_s": 120 * bool(op), "exception": None, "samples": 4, "stacks": [frames] if frames else [], "workers": [],
        "groups": {"0": None}, "flight_recorder": place and {"entries": entries, "pg_status": status}, "loaders": [],
        "caught": [],
    }  # fmt: skip
    head = {"nccl_forensics_record": 1, "host": f"node{rank // 8}", "time": f"2026-03-{day:02}T10:05:00"}
    return json.dumps({**head, "processes": [process | fields]})


def recording(*ranks, name="recording_001/attempt_0", **shared):
    """Each rank is a place and its other fields, or None if it left no record."""
    return {
        f"{name}/record_rank{rank}.json": record(rank, len(ranks), each[0], **shared, **each[1])
        for rank, each in enumerate(ranks)
        if each
    }


def at(place, *loaders, **fields):
    return place, {"loaders": list(loaders), **fields}
