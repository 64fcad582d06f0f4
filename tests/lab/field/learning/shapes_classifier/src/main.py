from datetime import timedelta

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
import torch.nn as nn
from torch.utils.data import DataLoader, DistributedSampler, Subset, TensorDataset


def reduce_tensor(tensor, n):
    rt = tensor.clone()
    dist.all_reduce(rt, op=dist.ReduceOp.SUM)
    return rt / n


def train(loader, model, optimizer, epoch, gpu):
    model.train()
    for i, (images, target) in enumerate(loader):
        loss = nn.functional.cross_entropy(model(images), target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if gpu == 0 and i % 5 == 0:
            print(f"Epoch: [{epoch}][{i + 1}/{len(loader)}]\tLoss {loss.item():.4e}")


def validate(loader, model, gpu, n):
    model.eval()
    top1 = []
    with torch.no_grad():
        for i, (images, target) in enumerate(loader):
            acc1 = (model(images).argmax(1) == target).float().mean() * 100
            top1.append(reduce_tensor(acc1, n).item())
            if gpu == 0:
                print(f"Test: [{i + 1}/{len(loader)}]\tAcc@1 {top1[-1]:6.2f}")
    return sum(top1) / len(top1)


def main_worker(gpu, n):
    dist.init_process_group("gloo", rank=gpu, world_size=n, timeout=timedelta(seconds=25))
    print(f"Use GPU: {gpu} for training")
    torch.manual_seed(1)
    train_set = TensorDataset(torch.randn(512, 1, 8, 8), torch.randint(3, (512,)))
    val_set = TensorDataset(torch.randn(161, 1, 8, 8), torch.randint(3, (161,)))
    train_loader = DataLoader(train_set, 16, sampler=DistributedSampler(train_set))
    val_loader = DataLoader(Subset(val_set, range(gpu, len(val_set), n)), 16)
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(144, 3))
    model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for epoch in range(3):
        train(train_loader, model, optimizer, epoch, gpu)
        acc1 = validate(val_loader, model, gpu, n)
        dist.barrier()
        if gpu == 0:
            print(f" * Acc@1 {acc1:.3f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    mp.spawn(main_worker, nprocs=2, args=(2,))
