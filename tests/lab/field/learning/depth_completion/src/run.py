import argparse
from datetime import datetime, timedelta

import torch
import torch.distributed as dist
from torch import nn


def say(text):
    if dist.get_rank() == 0:
        print(f"{datetime.now():%H:%M:%S} {text}", flush=True)


def lidar_frames(count):
    for _ in range(count):
        rgb = torch.rand(1, 3, 12, 12)
        returns = torch.rand(1, 1, 12, 12) < 0.03
        yield rgb, (5 + 20 * rgb.mean(1, keepdim=True)) * returns


def masked_l1(pred, depth):
    valid = depth > 0
    return (pred[valid] - depth[valid]).abs().mean()


def train_epoch(net, opt, epoch, frames):
    for step, (rgb, depth) in enumerate(lidar_frames(frames)):
        opt.zero_grad()
        loss = masked_l1(net(rgb), depth)
        if not torch.isfinite(loss):
            continue
        loss.backward()
        opt.step()
        if step % 6 == 0:
            say(f"E{epoch} S{step:03d} L1={loss.item():.3f}m")
    dist.barrier()
    say(f"E{epoch} complete")


if __name__ == "__main__":
    cli = argparse.ArgumentParser()
    cli.add_argument("--epochs", type=int, default=10)
    cli.add_argument("--frames", type=int, default=18)
    args = cli.parse_args()
    dist.init_process_group("gloo", timeout=timedelta(seconds=23))
    torch.manual_seed(1 + dist.get_rank())
    net = nn.parallel.DistributedDataParallel(
        nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.ELU(), nn.Conv2d(8, 1, 1))
    )
    opt = torch.optim.Adam(net.parameters(), 0.02)
    for epoch in range(args.epochs):
        train_epoch(net, opt, epoch, args.frames)
    dist.destroy_process_group()
