import copy
import random
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn


class Agent:
    def __init__(self):
        self.q = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(10, 32), nn.ReLU(), nn.Linear(32, 5)))
        self.target = copy.deepcopy(self.q.module).requires_grad_(False)
        self.opt = torch.optim.RMSprop(self.q.parameters(), 1e-3)

    def td_update(self):
        obs, nxt = torch.randn(2, 32, 10)
        goal = obs[:, 0] + 0.95 * self.target(nxt).amax(1)
        td = nn.functional.smooth_l1_loss(self.q(obs).amax(1), goal)
        self.opt.zero_grad()
        td.backward()
        self.opt.step()
        return td.item()

    def refresh_target(self):
        self.target.load_state_dict(self.q.module.state_dict())
        for p in self.target.parameters():
            dist.broadcast(p, src=0)


def learner(rank, n):
    dist.init_process_group("gloo", rank=rank, world_size=n, timeout=timedelta(seconds=12))
    env = random.Random(rank + 6)
    agent, episodes = Agent(), 0
    for global_step in range(1, 400):
        td = agent.td_update()
        if env.random() < 0.04:
            episodes += 1
            print(
                f"env={rank} global_step={global_step} episode={episodes} picks={env.randint(2, 19)} td={td:.3f}",
                flush=True,
            )
            if episodes % 4 == 0:
                agent.refresh_target()
    dist.destroy_process_group()


if __name__ == "__main__":
    mp.spawn(learner, args=(4,), nprocs=4)
