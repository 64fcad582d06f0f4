import datetime

import torch
import torch.distributed as dist


def init_distributed_mode():
    dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=10))
    print(f"| distributed init (rank {dist.get_rank()}): env://", flush=True)
    dist.barrier()


def is_main_process():
    return dist.get_rank() == 0


def log(message):
    if is_main_process():
        print(message, flush=True)


def atomic_dump(state, path):
    partial = path.with_suffix(".tmp")
    torch.save(state, partial)
    partial.rename(path)
    dist.barrier()
