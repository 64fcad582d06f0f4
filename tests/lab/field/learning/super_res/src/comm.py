import os

import torch.distributed as dist


def is_main():
    return dist.get_rank() == 0


def synchronize():
    if dist.get_world_size() > 1:
        dist.barrier()


def make_dir(path):
    if is_main():
        os.makedirs(path, exist_ok=True)
    synchronize()


def average(value):
    value = value.detach().clone()
    dist.all_reduce(value)
    return value.item() / dist.get_world_size()
