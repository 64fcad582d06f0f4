from pathlib import Path

import misc
import torch
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset


def train_one_epoch(model, optimizer, data_loader, epoch):
    for i, (image, target) in enumerate(data_loader):
        loss = nn.functional.cross_entropy(model(image), target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if i % 5 == 0 or i == len(data_loader) - 1:
            misc.log(
                f"Epoch: [{epoch}]  [{i:2d}/{len(data_loader)}]  lr: {optimizer.param_groups[0]['lr']:.5f}  loss: {loss.item():.4f}"
            )


def main():
    misc.init_distributed_mode()
    torch.manual_seed(0)
    quadrats = torch.randn(192, 3, 24, 24)
    dataset = TensorDataset(quadrats, quadrats.argmax(1))
    sampler = DistributedSampler(dataset)
    data_loader = DataLoader(dataset, batch_size=4, sampler=sampler)
    model = nn.Sequential(nn.Conv2d(3, 12, 3, padding=1), nn.BatchNorm2d(12), nn.ReLU(), nn.Conv2d(12, 3, 1))
    model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    scheduler = torch.optim.lr_scheduler.PolynomialLR(optimizer, total_iters=8)
    misc.log("Start training")
    for epoch in range(8):
        sampler.set_epoch(epoch)
        train_one_epoch(model, optimizer, data_loader, epoch)
        scheduler.step()
        if (epoch + 1) % 3 == 0 and misc.is_main_process():
            misc.atomic_dump({"model": model.module.state_dict(), "epoch": epoch}, Path(f"model_{epoch}.pth"))


if __name__ == "__main__":
    main()
