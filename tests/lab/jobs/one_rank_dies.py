"""Rank 1 dies in its second epoch, in the way that the first argument names."""

import ctypes
import sys

import torch
from common import DEVICE, batches, build, finish, start, train_epoch


def die(how):
    if how == "exception":
        open("shard-0001.bin").close()
    elif how == "segfault":
        ctypes.string_at(0)
    elif how == "gpu_memory":
        torch.empty(1 << 40, device=DEVICE)
    elif how == "device_assert":
        torch.zeros(4, device=DEVICE)[torch.tensor([9], device=DEVICE)].item()
    elif how == "bad_device":
        torch.cuda.set_device(99)


rank = start()
model, optimizer = build()
for epoch in range(2):
    if rank == 1 and epoch == 1:
        die(sys.argv[1])
    train_epoch(model, optimizer, batches(4), epoch)
finish()
