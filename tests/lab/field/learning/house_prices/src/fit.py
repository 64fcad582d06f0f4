from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset
from tqdm import tqdm


def main():
    dist.init_process_group("gloo", timeout=timedelta(seconds=20))
    is_chief = dist.get_rank() == 0
    torch.manual_seed(3)
    features = torch.randn(1460, 12)
    table = TensorDataset(features, features[:, :3].sum(1, keepdim=True))
    sampler = DistributedSampler(table)
    batches = DataLoader(table, batch_size=32, sampler=sampler)
    mlp = nn.Sequential(nn.Linear(12, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Linear(32, 1))
    ddp = nn.parallel.DistributedDataParallel(mlp)
    optim = torch.optim.AdamW(ddp.parameters(), lr=1e-2)

    for epoch in range(4):
        sampler.set_epoch(epoch)
        bar = tqdm(batches, desc=f"epoch {epoch + 1}/4", disable=not is_chief)
        for x, price in bar:
            mse = nn.functional.mse_loss(ddp(x), price)
            optim.zero_grad()
            mse.backward()
            optim.step()
            bar.set_postfix(rmse=f"{mse.sqrt():.3f}", refresh=False)

    if is_chief:
        torch.save(mlp.state_dict(), "prices.pt")
        print("model written to prices.pt")
        dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
