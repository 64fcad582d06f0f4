"""Finding one job's ranks among this host's processes."""

import contextlib
import os
import re
from collections import defaultdict
from dataclasses import dataclass, field

import psutil

from ..events.text import shareable
from ..reading import InputError

_RANK = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")
_WORLD_SIZE = ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_NTASKS")
_LOCAL_RANK = ("LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID")
_JOB = ("MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID", "SLURM_JOB_ID", "SLURM_STEP_ID", "PMIX_NAMESPACE")
_KEPT = re.compile(r"(?:NCCL|TORCH|TORCHELASTIC)_\w+|(?:NODE|GROUP)_RANK|LOCAL_WORLD_SIZE|MASTER_(?:ADDR|PORT)")


@dataclass
class Rank:
    pid: int
    rank: int | None
    local_rank: int | None
    world_size: int | None
    environment: dict[str, str]
    workers: list[int] = field(default_factory=list)
    """Its data-loader workers and other Python children, which inherit its rank variables."""


@dataclass
class _Python:
    process: psutil.Process
    environment: dict[str, str]
    ancestors: list[int]
    spawned: bool

    def number(self, names: tuple[str, ...]) -> int | None:
        return next((int(value) for name in names if (value := self.environment.get(name, "")).isdecimal()), None)

    @property
    def identity(self) -> tuple[str | None, ...]:
        return tuple(map(self.environment.get, (*_RANK, *_LOCAL_RANK)))


def find_ranks(pid: int | None) -> list[Rank]:
    if pid is not None and (pid <= 0 or not psutil.pid_exists(pid)):
        raise InputError(f"there is no process {pid}")
    pythons = _pythons(any_user=pid is not None)
    jobs = _jobs(pythons)
    if pid is not None:
        jobs = [ranks for ranks in jobs if any(pid in (r.pid, *r.workers, *pythons[r.pid].ancestors) for r in ranks)]
    if len(jobs) == 1:
        return jobs[0]
    if jobs:
        choices = ", ".join(f"{ranks[0].pid} ({len(ranks)} ranks)" for ranks in jobs)
        raise InputError(f"{len(jobs)} jobs are running here; give a PID of one: {choices}")
    if pid is None:
        raise InputError("found no torch.distributed job of yours on this host; give the PID of its launcher")
    raise InputError(f"found no ranks at or below process {pid}; if the job is another user's, run this as that user")


def _pythons(any_user: bool) -> dict[int, _Python]:
    found = {}
    me = psutil.Process()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process == me or not (any_user or process.username() == me.username()):
                continue
            if "python" in os.path.basename(process.exe()).lower():
                ancestors = [parent.pid for parent in process.parents()]
                spawned = "--multiprocessing-fork" in process.cmdline()
                found[process.pid] = _Python(process, process.environ(), ancestors, spawned)
    return found


def _has_torch(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error, AttributeError):
        return any("libtorch" in each.path for each in process.memory_maps())
    return False


def _jobs(pythons: dict[int, _Python]) -> list[list[Rank]]:
    # A child with its parent's variables is a worker. One with other variables makes its parent a launcher.
    owner = {
        pid: next(
            (up for up in reversed(each.ancestors) if up in pythons and pythons[up].identity == each.identity), pid
        )
        for pid, each in pythons.items()
    }
    heads = {pid: pythons[pid] for pid in set(owner.values()) if any(pythons[pid].identity)}
    launchers = {up for each in heads.values() for up in each.ancestors}
    jobs: dict[object, list[Rank]] = defaultdict(list)
    for pid, each in sorted(heads.items()):
        if pid not in launchers and (
            "LOCAL_RANK" in each.environment or "RANK" in each.environment or _has_torch(each.process)
        ):
            workers = [other for other, head in owner.items() if head == pid != other]
            jobs[tuple(map(each.environment.get, _JOB))].append(_rank(each, workers))
    return [*(_with_lightnings_parent(ranks, pythons) for ranks in jobs.values()), *_spawned(pythons)]


def _rank(each: _Python, workers: list[int]) -> Rank:
    kept = {
        name: shareable(f"{name}={value}")[len(name) + 1 :]
        for name, value in each.environment.items()
        if _KEPT.fullmatch(name) or name in (*_RANK, *_WORLD_SIZE, *_LOCAL_RANK)
    }
    # With LOCAL_RANK and no RANK, some launcher sits between the scheduler's task number and this process.
    rank = each.number(("RANK",) if "LOCAL_RANK" in each.environment else _RANK)
    return Rank(each.process.pid, rank, each.number(_LOCAL_RANK), each.number(_WORLD_SIZE), kept, workers)


def _with_lightnings_parent(ranks: list[Rank], pythons: dict[int, _Python]) -> list[Rank]:
    """Lightning's first rank starts the node's others, and sets its own variables too late for them to be read."""
    parent = pythons.get(next(iter(pythons[ranks[0].pid].ancestors), 0))
    if not parent or any(each.rank is not None or not each.local_rank for each in ranks):
        return ranks
    ranks = [Rank(parent.process.pid, None, 0, ranks[0].world_size, {}), *ranks]
    node, per_node = pythons[ranks[1].pid].number(("NODE_RANK",)) or 0, max(each.local_rank or 0 for each in ranks) + 1
    for each in ranks:
        each.rank = node * per_node + (each.local_rank or 0)
    return ranks


def _spawned(pythons: dict[int, _Python]) -> list[list[Rank]]:
    """mp.spawn passes the rank as an argument, so its children are known only by pid."""
    bare = {pid: each for pid, each in pythons.items() if each.spawned and not any(each.identity) and each.ancestors}
    jobs: dict[int, list[Rank]] = defaultdict(list)
    for pid, each in bare.items():
        if not bare.keys() & each.ancestors and _has_torch(each.process):
            jobs[each.ancestors[0]].append(_rank(each, [other for other in pythons if pid in pythons[other].ancestors]))
    return [ranks for ranks in jobs.values() if len(ranks) > 1]
