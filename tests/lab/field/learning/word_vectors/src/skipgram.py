from datetime import timedelta

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn
from tqdm import tqdm

BOOKS = {"austen": 2100, "bronte": 3400, "dickens": 2600, "eliot": 2900, "hardy": 1200, "melville": 2300}


def read_pairs(names):
    for name in names:
        yield from torch.randint(400, (BOOKS[name], 2)).split(100)


def dump_vectors(model, rank):
    dist.barrier()
    if rank == 0:
        torch.save(model.module[0].weight, "vectors.pt")


def run(rank, world_size):
    dist.init_process_group("gloo", rank=rank, world_size=world_size, timeout=timedelta(seconds=25))
    model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Embedding(400, 16), nn.Linear(16, 400)))
    sgd = torch.optim.SGD(model.parameters(), lr=0.5)
    my_books = sorted(BOOKS)[rank::world_size]
    for sweep in range(3):
        for pairs in tqdm(read_pairs(my_books), desc=f"sweep {sweep}", disable=rank != 0):
            nll = nn.functional.cross_entropy(model(pairs[:, 0]), pairs[:, 1])
            sgd.zero_grad()
            nll.backward()
            sgd.step()
        dump_vectors(model, rank)
    dist.destroy_process_group()


if __name__ == "__main__":
    mp.spawn(run, args=(2,), nprocs=2, join=True)
