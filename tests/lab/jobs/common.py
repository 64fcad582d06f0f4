"""The correct parts that every lab job shares: start-up, a tiny model, data, and plain loops."""

import logging
import os
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

log = logging.getLogger("lab")
TIMEOUT = timedelta(seconds=int(os.environ.get("LAB_TIMEOUT", "10")))
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def start():
    """Join the process group and return this process's rank."""
    rank, local_rank = int(os.environ["RANK"]), int(os.environ["LOCAL_RANK"])
    logging.basicConfig(level=logging.INFO, format=f"%(asctime)s rank={rank} %(message)s")
    torch.manual_seed(0)
    # The first optimizer imports half of torch. Paying for that now keeps it off the collective's clock.
    torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=0.1)
    if DEVICE.type == "cpu":
        dist.init_process_group("gloo", timeout=TIMEOUT)
        return rank
    gpus = torch.cuda.device_count()
    if gpus < int(os.environ["LOCAL_WORLD_SIZE"]):
        # NCCL refuses two ranks on one GPU unless it takes them for different hosts.
        os.environ.setdefault("NCCL_HOSTID", f"lab{rank}")
    torch.cuda.set_device(local_rank % gpus)
    dist.init_process_group("nccl", timeout=TIMEOUT)
    if "LAB_COLD_START" not in os.environ:
        # NCCL connects each algorithm on first use, on the CPU. Long jobs are past that when they hang.
        dist.barrier()
    return rank


def finish():
    dist.barrier()
    log.info("training complete")
    dist.destroy_process_group()


def build(module=None):
    module = module or nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 8))
    model = DistributedDataParallel(module.to(DEVICE))
    return model, torch.optim.SGD(model.parameters(), lr=0.05)


def batches(count):
    return [(torch.randn(16, 64, device=DEVICE), torch.randint(8, (16,), device=DEVICE)) for _ in range(count)]


def train_step(model, optimizer, batch):
    inputs, targets = batch
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(inputs), targets)
    loss.backward()
    optimizer.step()
    return loss.item()


def train_epoch(model, optimizer, loader, epoch):
    for step, batch in enumerate(loader, 1):
        loss = train_step(model, optimizer, batch)
        if step % 2:
            log.info("epoch %d step %d loss %.3f", epoch, step, loss)


@torch.no_grad()
def count_correct(module, loader):
    return sum((module(inputs).argmax(1) == targets).sum() for inputs, targets in loader).float()
