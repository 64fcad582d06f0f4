import datetime

import torch
import torch.distributed as dist
from engine import train_one_epoch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def load_data(rank, world_size):
    images, labels = torch.randn(1020, 3, 8, 8), torch.randint(5, (1020,))
    per_rank = 352
    part = slice(rank * per_rank, min((rank + 1) * per_rank, len(images)))
    print(f"Loading training data ({len(images)} images, {world_size} processes)")
    return DataLoader(TensorDataset(images[part], labels[part]), batch_size=16, shuffle=True)


def main():
    dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=25))
    print(f"| distributed init (rank {dist.get_rank()}): env://", flush=True)
    torch.manual_seed(0)
    data_loader = load_data(dist.get_rank(), dist.get_world_size())
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(288, 5))
    model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    for epoch in range(3):
        stats = train_one_epoch(model, nn.CrossEntropyLoss(), optimizer, data_loader, epoch)
        if dist.get_rank() == 0:
            print(f"Averaged stats: loss: {stats.total / stats.count:.4f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
