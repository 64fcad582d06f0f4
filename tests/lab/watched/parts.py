"""What the watched programs share. They run on Python 3.8 and torch 1.10 too, and keep torch's long timeout."""

import hashlib
import os
import sys
import time

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset


class Rows(Dataset):
    def __init__(self, count, seed=0):
        self.count, self.seed = count, seed

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return torch.randn(8, generator=torch.Generator().manual_seed(1000 * self.seed + index)), index % 4


def say(text):
    """In one write, so that the ranks' lines do not mix."""
    os.write(1, f"{text}\n".encode())


def pause():
    """Long enough for `run` to stop the job, if it took this for a stall."""
    time.sleep(float(os.environ["LAB_PAUSE"]))


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Dropout(0.1), nn.Linear(32, 4))


def build():
    model = DistributedDataParallel(network())
    return model, torch.optim.SGD(model.parameters(), lr=0.05)


def loader(batches=6, **options):
    return DataLoader(Rows(4 * batches, dist.get_rank()), batch_size=4, shuffle=True, **options)


def train(model, optimizer, batches):
    for inputs, targets in batches:
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs), targets)
        loss.backward()
        optimizer.step()
    say(f"rank {dist.get_rank()} loss {loss.item()!r}")


def show_weights(model):
    digest = hashlib.sha256(repr([each.tolist() for each in model.parameters()]).encode()).hexdigest()
    say(f"rank {dist.get_rank()} of {dist.get_world_size()} ends with weights {digest}")


def be_a_rank(rank, size, scenario):
    # The first optimizer imports half of torch, which a busy machine does at another pace for each rank.
    torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.1)
    if "RANK" in os.environ and os.environ.get("TORCHELASTIC_MAX_RESTARTS", "0") != "0":
        # The launcher's store outlives an attempt, and still holds the addresses of the dead ranks.
        store, _, _ = next(dist.rendezvous("env://"))
        store = dist.PrefixStore(os.environ["TORCHELASTIC_RESTART_COUNT"], store)
        dist.init_process_group("gloo", store=store, rank=rank, world_size=size)
    else:
        dist.init_process_group("gloo", rank=rank, world_size=size)
    scenario(rank)
    dist.barrier()
    dist.destroy_process_group()


def main(scenarios):
    """`PROGRAM SCENARIO` under a launcher, or `PROGRAM SCENARIO spawn|fork RANKS` alone."""
    name, *own_launch = sys.argv[1:]
    if own_launch:
        method, size = own_launch[0], int(own_launch[1])
        mp.start_processes(be_a_rank, (size, scenarios[name]), nprocs=size, start_method=method)
    else:
        be_a_rank(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), scenarios[name])
