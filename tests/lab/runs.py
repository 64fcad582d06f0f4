"""The lab's runs, and how to launch one under torchrun."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

JOBS = Path(__file__).with_name("jobs")
DETAIL = {"TORCH_DISTRIBUTED_DEBUG": "DETAIL"}
DESYNC = {"TORCH_NCCL_DESYNC_DEBUG": "1"}
NO_RECORDER = {"TORCH_FR_BUFFER_SIZE": "0", "TORCH_NCCL_DUMP_ON_TIMEOUT": "0"}
COLL = {"NCCL_DEBUG": "INFO", "NCCL_DEBUG_SUBSYS": "INIT,BOOTSTRAP,COLL,ENV", "NCCL_DEBUG_FILE": "logs/nccl.%h.%p.log"}


@dataclass(frozen=True)
class Run:
    name: str
    command: str
    cause: str
    culprits: list[int]
    env: dict[str, str] = field(default_factory=dict)
    needs_gpu: bool = False
    gpu_env: dict[str, str] = field(default_factory=dict)


RUNS = [
    Run("healthy", "healthy.py", "no_failure", [], {"NCCL_DEBUG": "INFO"}),
    Run("uneven_dataset", "uneven_dataset.py", "uneven_dataset", [2]),
    Run("rank0_only_barrier", "rank0_only_barrier.py", "rank0_only_barrier", [0]),
    Run("evaluate_exception", "evaluate_exception.py", "evaluate_exception", [1]),
    Run("evaluate_raises", "evaluate_raises.py", "evaluate_exception", [1]),
    Run("conditional_collective", "conditional_collective.py", "conditional_collective", [1]),
    Run("divergent_graph", "divergent_graph.py", "divergent_graph", [2]),
    # NCCL alone runs this job to its end, with wrong data and no message.
    Run("shape_mismatch", "shape_mismatch.py", "shape_mismatch", [2], gpu_env=DETAIL),
    Run("slow_rank", "slow_rank.py", "slow_rank", [1]),
    Run("early_exit", "early_exit.py", "early_exit", [2]),
    Run("rank_exception", "one_rank_dies.py exception", "rank_exception", [1]),
    Run("process_crash", "one_rank_dies.py segfault", "process_crash", [1]),
    Run("many_groups", "many_groups.py", "slow_rank", [3]),
    Run("uneven_cold_start", "uneven_dataset.py", "uneven_dataset", [2], {"LAB_COLD_START": "1"}, needs_gpu=True),
    Run("uneven_detail", "uneven_dataset.py", "uneven_dataset", [2], DETAIL, needs_gpu=True),
    Run("uneven_no_recorder", "uneven_dataset.py", "uneven_dataset", [2], NO_RECORDER, needs_gpu=True),
    Run("slow_desync", "slow_rank.py", "slow_rank", [1], DESYNC, needs_gpu=True),
    Run("slow_coll", "slow_rank.py", "slow_rank", [1], COLL | NO_RECORDER, needs_gpu=True),
    Run("gpu_out_of_memory", "one_rank_dies.py gpu_memory", "gpu_out_of_memory", [1], needs_gpu=True),
    Run("cuda_error", "one_rank_dies.py device_assert", "cuda_error", [1], needs_gpu=True),
    Run("device_assignment", "one_rank_dies.py bad_device", "device_assignment", [1], needs_gpu=True),
    Run("transport_setup", "healthy.py", "transport_setup", [], {"NCCL_SOCKET_IFNAME": "nic9"}, needs_gpu=True),
]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def launched(command, folder, env=None, ranks=4, jobs=JOBS):
    """Run torchrun in `folder`, with its output in folder/logs. Whatever is left at the end is stopped."""
    logs = folder / "logs"
    logs.mkdir(parents=True)
    script, *arguments = command.split()
    environment = {
        **os.environ,
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": str(JOBS),
        "TORCH_FR_DUMP_TEMP_FILE": "logs/trace_rank_",
        **(env or {}),
    }
    torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    # By default the launcher kills the other ranks within 0.1 s, often before they have said where they were.
    torchrun.append("--monitor-interval=3")
    address = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    with (logs / "job.log").open("wb") as output:
        launcher = subprocess.Popen(
            [*torchrun, *address, str(jobs / script), *arguments],
            cwd=folder,
            env=environment,
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    try:
        yield launcher
    finally:
        launcher.send_signal(signal.SIGTERM)
        launcher.wait()


def run_to_end(command, folder, env=None, ranks=4, jobs=JOBS, limit=200):
    """The launcher's exit status, or None if the job had to be stopped."""
    with launched(command, folder, env, ranks, jobs) as launcher, contextlib.suppress(subprocess.TimeoutExpired):
        return launcher.wait(limit)
    return None
