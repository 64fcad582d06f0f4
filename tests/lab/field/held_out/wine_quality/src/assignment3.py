from datetime import timedelta

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn


class EarlyStopper:
    def __init__(self, patience):
        self.patience, self.best, self.counter = patience, float("inf"), 0

    def __call__(self, val_loss):
        self.counter = 0 if val_loss < self.best - 1e-3 else self.counter + 1
        self.best = min(self.best, val_loss)
        return self.counter >= self.patience


def wines(n):
    x = torch.randn(n, 11)
    return x, x[:, :1] - 0.5 * x[:, 10:] + 0.6 * torch.randn(n, 1)


def fit(rank, size):
    dist.init_process_group("gloo", rank=rank, world_size=size, timeout=timedelta(seconds=12))
    torch.manual_seed(rank + 30)
    (x, y), (x_val, y_val) = wines(160), wines(30)
    model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(11, 48), nn.ReLU(), nn.Linear(48, 1)))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.004)
    stopper = EarlyStopper(patience=2)
    for epoch in range(60):
        for rows in torch.randperm(160).split(20):
            optimizer.zero_grad()
            nn.functional.mse_loss(model(x[rows]), y[rows]).backward()
            optimizer.step()
        val_loss = nn.functional.mse_loss(model.module(x_val), y_val).item()
        print("Process", rank, "epoch", epoch, "val mse", round(val_loss, 4), flush=True)
        if stopper(val_loss):
            print("No more progress, best was", round(stopper.best, 4), flush=True)
            break
    dist.destroy_process_group()


if __name__ == "__main__":
    mp.spawn(fit, args=(3,), nprocs=3)
