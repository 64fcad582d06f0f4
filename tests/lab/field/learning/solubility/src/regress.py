from datetime import timedelta

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn


def share_best(mae):
    scores = [None] * dist.get_world_size()
    dist.all_gather_object(scores, mae)
    return sum(scores) / len(scores)


def fit(rank, n_procs):
    dist.init_process_group("gloo", rank=rank, world_size=n_procs, timeout=timedelta(seconds=25))
    torch.manual_seed(rank)
    fingerprints = torch.randn(240, 40)
    log_s = fingerprints[:, :4].sum(1, keepdim=True) + torch.randn(240, 1)
    ffn = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(40, 32), nn.SiLU(), nn.Linear(32, 1)))
    adam = torch.optim.Adam(ffn.parameters(), lr=3e-3)
    best = float("inf")
    for epoch in range(40):
        for x, y in zip(fingerprints[:200].split(20), log_s[:200].split(20), strict=True):
            adam.zero_grad()
            nn.functional.mse_loss(ffn(x), y).backward()
            adam.step()
        with torch.no_grad():
            mae = (ffn.module(fingerprints[200:]) - log_s[200:]).abs().mean().item()
        print(f"[proc {rank}] epoch {epoch:03d} valid MAE {mae:.4f}")
        if mae < best:
            best = mae
            overall = share_best(mae)
            if rank == 0:
                torch.save({"mae": overall, "weights": ffn.module.state_dict()}, "best.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    mp.spawn(fit, args=(3,), nprocs=3)
