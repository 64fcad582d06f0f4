"""Rank 2 gathers fewer predictions than the others."""

import torch
import torch.distributed as dist
from common import DEVICE, batches, build, finish, start, train_epoch


def collect(predictions):
    gathered = [torch.empty_like(predictions) for _ in range(dist.get_world_size())]
    dist.all_gather(gathered, predictions)
    return torch.cat(gathered).sum().item()


rank = start()
model, optimizer = build()
train_epoch(model, optimizer, batches(4), 0)
collect(torch.ones(700 if rank == 2 else 1000, 80, device=DEVICE))
finish()
