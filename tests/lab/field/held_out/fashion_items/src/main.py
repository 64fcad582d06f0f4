import argparse
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
import torch.nn.functional as F
from torch import nn
from torch.nn.parallel import DistributedDataParallel as DDP


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(1, 8, 3)
        self.bn1 = nn.BatchNorm2d(8)
        self.fc1 = nn.Linear(8 * 13 * 13, 10)

    def forward(self, x):
        x = F.max_pool2d(F.relu(self.bn1(self.conv1(x))), 2)
        return F.log_softmax(self.fc1(x.flatten(1)), dim=1)


def partition_dataset(rank, size):
    g = torch.Generator().manual_seed(1)
    full = torch.utils.data.TensorDataset(
        torch.randn(1281, 1, 28, 28, generator=g), torch.randint(10, (1281,), generator=g)
    )
    share = len(full) // size
    stop = len(full) if rank == size - 1 else (rank + 1) * share
    return torch.utils.data.DataLoader(
        torch.utils.data.Subset(full, range(rank * share, stop)), batch_size=32, shuffle=True
    )


def train(model, rank, train_loader, optimizer, epoch):
    model.train()
    for batch_idx, (data, target) in enumerate(train_loader):
        optimizer.zero_grad()
        loss = F.nll_loss(model(data), target)
        loss.backward()
        optimizer.step()
        if batch_idx % 5 == 0:
            seen, total = batch_idx * len(data), len(train_loader.dataset)
            print(
                f"[GPU{rank}] Train Epoch: {epoch} [{seen}/{total} ({100.0 * batch_idx / len(train_loader):.0f}%)]\tLoss: {loss.item():.6f}",
                flush=True,
            )


def run(rank, world_size, args):
    dist.init_process_group("gloo", rank=rank, world_size=world_size, timeout=timedelta(seconds=12))
    train_loader = partition_dataset(rank, world_size)
    model = DDP(Net())
    optimizer = torch.optim.Adadelta(model.parameters(), lr=0.5)
    for epoch in range(1, args.epochs + 1):
        train(model, rank, train_loader, optimizer, epoch)
        dist.barrier()
        if rank == 0:
            torch.save(model.state_dict(), "fashion_cnn.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Clothing classifier")
    parser.add_argument("--epochs", type=int, default=10)
    mp.spawn(run, args=(2, parser.parse_args()), nprocs=2)
