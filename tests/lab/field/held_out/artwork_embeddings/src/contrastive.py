from datetime import timedelta

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn


@torch.no_grad()
def collect_keys(keys):
    bank = [torch.empty_like(keys) for _ in range(dist.get_world_size())]
    dist.all_gather(bank, keys)
    return torch.cat(bank)


def paintings(rank):
    for i in range(80):
        scans = torch.rand(24, 108)
        if rank == 1 and i == 46:
            scans[5:7] = 0
        yield scans[scans.std(1) > 0]


def main():
    dist.init_process_group("gloo", timeout=timedelta(seconds=10))
    rank = dist.get_rank()
    encoder = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(108, 64), nn.ReLU(), nn.Linear(64, 16)))
    optimizer = torch.optim.SGD(encoder.parameters(), 0.03, momentum=0.9)
    for i, scans in enumerate(paintings(rank)):
        views = torch.cat([F.dropout(scans, 0.1), F.dropout(scans, 0.1)])
        q, k = F.normalize(encoder(views), dim=1).chunk(2)
        loss = F.cross_entropy(q @ collect_keys(k).T / 0.2, torch.arange(len(q)) + rank * len(q))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0 and i % 10 == 0:
            print(f"Epoch: [0][{i:2d}/80]\tInfoNCE {loss.item():.4e}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
