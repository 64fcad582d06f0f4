"""The save helper ends in a barrier, and only rank 0 calls it."""

import torch
import torch.distributed as dist
from common import batches, build, finish, log, start, train_epoch


def save_checkpoint(model, path):
    torch.save(model.module.state_dict(), path)
    log.info("saved checkpoint %s", path)
    dist.barrier()


def main():
    rank = start()
    model, optimizer = build()
    for epoch in range(2):
        train_epoch(model, optimizer, batches(4), epoch)
        if rank == 0:
            save_checkpoint(model, f"epoch{epoch}.pt")
    finish()


main()
