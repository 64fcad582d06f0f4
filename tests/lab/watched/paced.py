"""The job that overhead.py times. For each number on its input it takes so many steps, and prints what they cost."""

import json
import sys
import time

import torch
import torch.distributed as dist
from parts import main, say
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, TensorDataset


def recorder_cpu_s():
    """None where there is no recorder."""
    for thread, frame in sys._current_frames().items():
        while frame.f_back:
            frame = frame.f_back
        if "nccl_forensics_recorder" in frame.f_code.co_filename:
            return time.clock_gettime(time.pthread_getcpuclockid(thread))
    return None


def endlessly(loader):
    while True:
        yield from loader


def turns(rank):
    torch.manual_seed(rank)
    layers = [nn.Linear(256, 768), nn.ReLU(), nn.Linear(768, 768), nn.ReLU(), nn.Linear(768, 8)]
    model = DistributedDataParallel(nn.Sequential(*layers))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    rows = TensorDataset(torch.randn(5120, 256), torch.randint(8, (5120,)))
    batches = endlessly(DataLoader(rows, batch_size=256, shuffle=True))
    while True:
        steps = torch.tensor(int(sys.stdin.readline() or 0) if rank == 0 else 0)
        dist.broadcast(steps, 0)
        if not steps:
            return
        began, cpu_before = time.perf_counter(), recorder_cpu_s()
        for _ in range(steps):
            inputs, targets = next(batches)
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(inputs), targets).backward()
            optimizer.step()
        seconds = time.perf_counter() - began
        if rank == 0:
            say(json.dumps({"seconds": seconds, "recorder_s": cpu_before and recorder_cpu_s() - cpu_before}))


if __name__ == "__main__":
    main(globals())
