"""Rank 1 alone broadcasts a flag in mid-epoch."""

import torch
import torch.distributed as dist
from common import DEVICE, batches, build, finish, start, train_step


def main():
    rank = start()
    model, optimizer = build()
    for step, batch in enumerate(batches(8)):
        train_step(model, optimizer, batch)
        if rank == 1 and step == 4:
            flags = torch.ones(3, device=DEVICE)
            dist.broadcast(flags, src=0)
            print(flags.tolist())
    finish()


main()
