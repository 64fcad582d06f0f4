import contextlib
import time
from datetime import timedelta

import torch
import torch.distributed as c10d
from torch.multiprocessing import spawn

WORLD = 3


@contextlib.contextmanager
def stopwatch(what):
    c10d.barrier()
    began = time.perf_counter()
    yield
    print(f"<{c10d.get_rank()}> {what} took {time.perf_counter() - began:.2f}s", flush=True)


def cycles(n):
    curve = torch.rand(n, 20)
    return curve, curve.mean(1, keepdim=True)


def experiment(idx):
    c10d.init_process_group("gloo", rank=idx, world_size=WORLD, timeout=timedelta(seconds=14))
    reg = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(20, 1))
    solver = torch.optim.Adam(reg.parameters(), lr=0.01)
    for rnd in range(3):
        with stopwatch(f"round {rnd}"):
            for _ in range(25):
                volts, capacity = cycles(32)
                solver.zero_grad()
                torch.nn.functional.huber_loss(reg(volts), capacity).backward()
                solver.step()
    if idx == 0:
        with stopwatch("export"):
            torch.save(reg.module, "soh.pt")
    volts, capacity = cycles(200)
    gap = (reg.module(volts) - capacity).abs().mean().detach()
    c10d.all_reduce(gap)
    print(f"<{idx}> holdout error {gap / WORLD:.3%}")
    c10d.destroy_process_group()


if __name__ == "__main__":
    spawn(experiment, nprocs=WORLD)
