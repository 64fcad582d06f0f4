from datetime import timedelta

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn


class Solver:
    def __init__(self, rank):
        self.rank = rank
        body = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 17, 1))
        self.net = nn.parallel.DistributedDataParallel(body)
        self.opt = torch.optim.Adam(self.net.parameters(), lr=1e-3)

    def one_pass(self):
        self.net.train()
        for _ in range(12):
            loss = self.net(torch.randn(4, 3, 16, 12)).square().mean()
            self.opt.zero_grad()
            loss.backward()
            self.opt.step()
        return loss.item()

    @torch.no_grad()
    def pck(self):
        self.net.eval()
        return (self.net.module(torch.randn(16, 3, 16, 12)).abs() < 0.2).float().mean().item()

    def solve(self):
        for epoch in range(10):
            loss = self.one_pass()
            if self.rank == 0:
                print(f"=> epoch {epoch} heatmap loss {loss:.5f}")
                if (epoch + 1) % 4 == 0:
                    print(f"=> PCK@0.2 {self.pck():.3f}")
                    dist.barrier()


def entry(rank, nprocs):
    dist.init_process_group("gloo", rank=rank, world_size=nprocs, timeout=timedelta(seconds=25))
    Solver(rank).solve()
    dist.destroy_process_group()


if __name__ == "__main__":
    mp.spawn(entry, nprocs=2, args=(2,))
