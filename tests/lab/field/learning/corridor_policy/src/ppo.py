from datetime import timedelta

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn
from torch.distributions import Categorical

WORKERS = 2


def play(policy, horizon=40):
    position, states, actions = 0, [], []
    while position < 6 and len(states) < horizon:
        states.append(torch.tensor([position / 6, len(states) / horizon]))
        actions.append(Categorical(logits=policy(states[-1])).sample())
        position = max(0, position + 2 * int(actions[-1]) - 1)
    return torch.stack(states), torch.stack(actions), torch.full((len(states),), 1 - len(states) / horizon)


def improve(policy, optimizer, states, actions, returns):
    advantage = returns - returns.mean()
    for rows in torch.randperm(len(states)).split(64):
        objective = Categorical(logits=policy(states[rows])).log_prob(actions[rows]) * advantage[rows]
        optimizer.zero_grad()
        (-objective.mean()).backward()
        optimizer.step()


def learner(index):
    dist.init_process_group("gloo", rank=index, world_size=WORKERS, timeout=timedelta(seconds=25))
    torch.manual_seed(11 + index)
    policy = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 2)))
    optimizer = torch.optim.Adam(policy.parameters(), 3e-3)
    for update in range(30):
        with torch.no_grad():
            episodes = [play(policy.module) for _ in range(8)]
        states, actions, returns = (torch.cat(part) for part in zip(*episodes, strict=True))
        improve(policy, optimizer, states, actions, returns)
        print(f"[learner {index}] update={update} transitions={len(states)} return={returns.mean():.3f}", flush=True)
        dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    mp.spawn(learner, nprocs=WORKERS)
