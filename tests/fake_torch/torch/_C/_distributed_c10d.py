import pickle
import time
import traceback

from ..version import BACKEND

ring = []


def record(name):
    frames = [{"name": f.name, "filename": f.filename, "line": f.lineno} for f in traceback.extract_stack()[-2::-1]]
    ring.append(
        {
            "frames": frames,
            "record_id": len(ring),
            "pg_id": 0,
            "process_group": ("0", "default_pg"),
            "collective_seq_id": len(ring) + 1,
            "p2p_seq_id": 0,
            "is_p2p": False,
            "profiling_name": f"{BACKEND}:{name}",
            "time_created_ns": time.time_ns(),
            "input_sizes": [[1]],
            "input_dtypes": ["Float"],
            "state": "scheduled",
            "retired": False,
            "timeout_ms": 600_000,
        }
    )


def retire(entry):
    entry.update(retired=True, state="completed" if BACKEND == "nccl" else "scheduled")


def _dump(backend, with_frames):
    entries = [{k: v for k, v in each.items() if with_frames or k != "frames"} for each in ring if backend == BACKEND]
    status = {
        "last_enqueued_collective": len(entries),
        "last_started_collective": -1,
        "last_completed_collective": sum(each["retired"] for each in entries),
    }
    return pickle.dumps({"version": "2.10", "pg_status": {"0": status} if entries else {}, "entries": entries})


if BACKEND != "old":

    def _dump_fr_trace(includeStackTraces=True):
        return _dump("gloo", includeStackTraces)


if BACKEND == "nccl":

    def _dump_nccl_trace(includeStackTraces=True):
        return _dump("nccl", includeStackTraces)
