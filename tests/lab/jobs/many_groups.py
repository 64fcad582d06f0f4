"""Two tensor-parallel by two data-parallel groups. Rank 3 falls asleep, and the wait spreads across groups."""

import time

import torch
import torch.distributed as dist
from common import DEVICE, TIMEOUT, finish, log, start

rank = start()
tensor_groups = [dist.new_group(ranks, TIMEOUT, group_desc="tp") for ranks in ([0, 1], [2, 3])]
data_groups = [dist.new_group(ranks, TIMEOUT, group_desc="dp") for ranks in ([0, 2], [1, 3])]
dist.barrier()
for step in range(8):
    if rank == 3 and step == 5:
        time.sleep(3600)
    activations, gradients = torch.ones(4096, device=DEVICE), torch.ones(65536, device=DEVICE)
    dist.all_reduce(activations, group=tensor_groups[rank // 2])
    dist.all_reduce(gradients, group=data_groups[rank % 2])
    log.info("step %d loss %.3f", step, gradients.mean().item())
finish()
