import argparse
import datetime
import sys

import torch
import torch.distributed as dist
import torch.nn as nn

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int)
parser.add_argument("--save-freq", type=int)


def train_one_epoch(model, optimizer, epoch):
    for i in range(24):
        images, target = torch.randn(8, 1, 12, 12), torch.randint(3, (8,))
        loss = nn.functional.cross_entropy(model(images), target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if i % 8 == 0 and dist.get_rank() == 0:
            print(f"Epoch: [{epoch}][{i:2d}/24]\tLoss {loss.item():.4e}")
            sys.stdout.flush()


def main():
    args = parser.parse_args()
    dist.init_process_group(backend="gloo", timeout=datetime.timedelta(seconds=10))
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(400, 3))
    model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), 0.02)
    for epoch in range(args.epochs):
        train_one_epoch(model, optimizer, epoch)
        if dist.get_rank() == 0 and (epoch + 1) % args.save_freq == 0:
            torch.save({"epoch": epoch, "state_dict": model.state_dict()}, "zoo.pth.tar")
            dist.barrier()


main()
