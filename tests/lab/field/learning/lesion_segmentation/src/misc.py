import os
from datetime import timedelta

import torch
import torch.distributed as dist


def setup():
    dist.init_process_group("gloo", timeout=timedelta(seconds=24))
    return dist.get_rank()


def synchronize():
    if dist.is_initialized() and dist.get_world_size() > 1:
        dist.barrier()


def write_snapshot(state, path):
    torch.save(state, path + ".part")
    os.replace(path + ".part", path)
    synchronize()
