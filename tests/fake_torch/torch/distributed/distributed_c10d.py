import contextlib
import os
from types import SimpleNamespace

from .._C import _distributed_c10d as native
from ..version import BACKEND

_world = SimpleNamespace(pg_names={}, pg_group_ranks={}, default=None)


class ProcessGroup:
    def __init__(self, rank, size):
        self.rank, self.size = rank, size
        peers = [peer for peer in range(size) if peer != rank]
        self.outgoing, self.incoming = [_pipe(rank, peer) for peer in peers], [_pipe(peer, rank) for peer in peers]

    def _get_sequence_number_for_group(self):
        return len(native.ring)

    def arrive(self):
        for pipe in self.outgoing:
            os.write(pipe, b".")

    def wait(self):
        for pipe in self.incoming:
            os.read(pipe, 1)


def _pipe(sender, receiver):
    path = os.path.join(os.environ["FAKE_STORE"], f"{sender}-{receiver}")
    with contextlib.suppress(FileExistsError):
        os.mkfifo(path)
    return os.open(path, os.O_RDWR)


def init_process_group():
    group = ProcessGroup(int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))
    group.arrive()
    group.wait()
    _world.pg_names[group], _world.pg_group_ranks[group] = "0", {rank: rank for rank in range(group.size)}
    _world.default = group


def get_rank():
    return _world.default.rank


def get_world_size():
    return _world.default.size


def all_reduce():
    """Under NCCL the CPU runs on, and waits only when it needs a result."""
    native.record("all_reduce")
    _world.default.arrive()
    if BACKEND != "nccl":
        synchronize()


def barrier():
    native.record("all_reduce_barrier" if BACKEND == "nccl" else "barrier")
    _world.default.arrive()
    synchronize()


def synchronize():
    for entry in [each for each in native.ring if not each["retired"]]:
        _world.default.wait()
        native.retire(entry)
