"""Rank 2's shard is one batch short."""

import torch.distributed as dist
from common import batches, build, finish, start, train_epoch


def main():
    rank = start()
    model, optimizer = build()
    shard = batches(5 if rank == 2 else 6)
    for epoch in range(2):
        train_epoch(model, optimizer, shard, epoch)
        dist.barrier()
    finish()


main()
