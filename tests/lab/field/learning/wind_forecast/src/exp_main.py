from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn


class EarlyStopping:
    def __init__(self, patience):
        self.patience, self.counter, self.best = patience, 0, float("inf")

    def __call__(self, vali_loss):
        if vali_loss < self.best:
            self.best, self.counter = vali_loss, 0
        else:
            self.counter += 1
            print(f"EarlyStopping counter: {self.counter} out of {self.patience}")
        return self.counter >= self.patience


def main():
    dist.init_process_group("gloo", timeout=timedelta(seconds=20))
    torch.manual_seed(2021 + dist.get_rank())
    train_x, vali_x = torch.randn(160, 30), torch.randn(24, 30)
    for series in (train_x, vali_x):
        series[:, 24:] += 0.5 * series[:, 18:24]
    model = nn.parallel.DistributedDataParallel(nn.Linear(24, 6))
    model_optim = torch.optim.Adam(model.parameters(), lr=0.01)
    early_stopping = EarlyStopping(patience=3)
    for epoch in range(60):
        for window in train_x.split(16):
            model_optim.zero_grad()
            loss = nn.functional.mse_loss(model(window[:, :24]), window[:, 24:])
            loss.backward()
            model_optim.step()
        with torch.no_grad():
            vali_loss = nn.functional.mse_loss(model.module(vali_x[:, :24]), vali_x[:, 24:]).item()
        print(f"Epoch: {epoch + 1}, Steps: 10 | Train Loss: {loss:.7f} Vali Loss: {vali_loss:.7f}")
        if early_stopping(vali_loss):
            print("Early stopping")
            break
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
