"""Sampling Python stacks with py-spy."""

import json
import linecache
import os
import shutil
import subprocess
import sysconfig
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from typing import Any

from ..events.text import shareable
from ..reading import InputError
from .processes import Rank

Frames = list[dict[str, Any]]
# A healthy rank spends most of a step in one call, so two samples alone would often agree.
_SAMPLES = 8
_MOST_WORKERS = 8
_TRIES = 3
_PERMISSION_HELP = """\
To permit it, do one of these:
  run this as root:      sudo env "PATH=$PATH" nccl-forensics snapshot PID --output DIR
  allow it on the host:  sudo sysctl kernel.yama.ptrace_scope=0
  in a container:        docker run --cap-add SYS_PTRACE, or the SYS_PTRACE capability in Kubernetes
Or start the next run as `nccl-forensics run -- COMMAND`, which needs no permission."""


class _Unreadable(Exception):
    pass


def sample_ranks(ranks: list[Rank], interval_s: float) -> list[dict[str, Any]]:
    """Each rank with its distinct stacks, in the order they were last seen, and each worker's one stack."""
    py_spy = shutil.which("py-spy", path=os.pathsep.join([os.environ.get("PATH", ""), sysconfig.get_path("scripts")]))
    if py_spy is None:
        raise InputError("snapshot needs: pip install py-spy")
    with ThreadPoolExecutor(16) as pool:
        processes = list(pool.map(lambda rank: _watch(py_spy, rank, interval_s), ranks))
    if not any(process["stacks"] for process in processes):
        denied = any(word in processes[0]["error"].lower() for word in ("permission", "not permitted"))
        error = InputError(
            f"cannot read the job's stacks: {'tracing is not permitted' if denied else processes[0]['error']}"
        )
        error.help = _PERMISSION_HELP
        raise error
    return processes


def _watch(py_spy: str, rank: Rank, interval_s: float) -> dict[str, Any]:
    stacks: list[Frames] = []
    samples, error = 0, None
    try:
        for samples in range(1, _SAMPLES + 1):
            stack = _main_thread(py_spy, rank.pid)
            stacks = [*(each for each in stacks if each != stack), stack]
            time.sleep(interval_s / (_SAMPLES - 1) if samples < _SAMPLES else 0)
    except _Unreadable as unreadable:
        samples, error = samples - 1, None if stacks else str(unreadable)
    workers = []
    for pid in rank.workers[:_MOST_WORKERS]:
        try:
            workers.append({"pid": pid, "stack": _main_thread(py_spy, pid)})
        except _Unreadable:
            workers.append({"pid": pid, "stack": []})
    return asdict(rank) | {"samples": samples, "stacks": stacks, "workers": workers, "error": error}


def _main_thread(py_spy: str, pid: int) -> Frames:
    """Outermost first."""
    reason = "it has no Python stack"
    # The process is not paused, so a read can fail when its stack changes underneath.
    for _ in range(_TRIES):
        try:
            command = [py_spy, "dump", "--nonblocking", "--json", "--pid", str(pid)]
            run = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=20)
            threads = json.loads(run.stdout) if run.returncode == 0 else []
        except (subprocess.TimeoutExpired, ValueError) as error:
            raise _Unreadable(f"py-spy gave no answer ({type(error).__name__})") from error
        own = [thread["frames"] for thread in threads if thread["frames"]]
        if main := next((frames for frames in own if not frames[-1]["filename"].endswith("threading.py")), None):
            return [_frame(frame) for frame in reversed(main)]
        reason = (run.stderr + run.stdout).strip().partition("\n")[0] if run.returncode else reason
    raise _Unreadable(reason)


def _frame(frame: dict[str, Any]) -> dict[str, Any]:
    source = shareable(linecache.getline(frame["filename"], frame["line"]).strip())[:200]
    return {"file": frame["filename"], "line": frame["line"], "function": frame["name"], "source": source}
