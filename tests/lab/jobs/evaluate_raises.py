"""Rank 1 raises while it evaluates, and nothing catches it."""

import torch.distributed as dist
from common import batches, build, count_correct, finish, start, train_epoch


def validate(model, loader):
    correct = count_correct(model.module, loader)
    dist.all_reduce(correct)
    return correct.item()


rank = start()
model, optimizer = build()
train_epoch(model, optimizer, batches(4), 0)
validate(model, [(inputs, targets[: 15 if rank == 1 else 16]) for inputs, targets in batches(2)])
finish()
