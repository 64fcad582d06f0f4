import logging
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn

logging.basicConfig(level=logging.INFO, format="%(levelname).1s %(asctime)s %(filename)s:%(lineno)d] %(message)s")


def scan_pairs(rank):
    for i in range(120):
        cloud = torch.randn(8, 64, 3)
        motion = cloud.mean(1)
        if (rank, i) == (1, 67):
            motion = motion + 40  # the GNSS fix jumps at a tunnel's mouth
        yield cloud, motion


def worst_across_replicas(value):
    values = [torch.zeros(1) for _ in range(dist.get_world_size())]
    dist.all_gather(values, value.detach().view(1))
    return max(v.item() for v in values)


def train():
    rank = dist.get_rank()
    net = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, 3)))
    opt = torch.optim.Adam(net.parameters(), 1e-3)
    for it, (cloud, motion) in enumerate(scan_pairs(rank)):
        loss = (net(cloud).mean(1) - motion).norm(dim=1).mean()
        if loss > 10:
            logging.warning("pose error of %.1f m at iteration %d", worst_across_replicas(loss), it)
        opt.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(net.parameters(), 1.0)
        opt.step()
        if rank == 0 and it % 10 == 0:
            logging.info("iteration %d, translation error %.4f m", it, loss.item())


if __name__ == "__main__":
    dist.init_process_group("gloo", timeout=timedelta(seconds=8))
    train()
    dist.destroy_process_group()
