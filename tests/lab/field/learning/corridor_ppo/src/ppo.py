import random
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn
from torch.distributions import Categorical

EPISODES_PER_UPDATE = 6
MINIBATCH = 32
SEED = 55


def collect(policy, rng):
    obs = []
    for _ in range(EPISODES_PER_UPDATE):
        obs += [[t / 50, rng.random()] for t in range(rng.randint(20, 50))]
    obs = torch.tensor(obs)
    with torch.no_grad():
        pi = Categorical(logits=policy(obs))
    act = pi.sample()
    return obs, act, pi.log_prob(act), act.float() - 0.5


def learn(agent, optimizer, obs, act, old_logp, adv):
    for mb in torch.randperm(len(obs)).split(MINIBATCH):
        ratio = (Categorical(logits=agent(obs[mb])).log_prob(act[mb]) - old_logp[mb]).exp()
        pg_loss = -torch.min(ratio * adv[mb], ratio.clamp(0.8, 1.2) * adv[mb]).mean()
        optimizer.zero_grad()
        pg_loss.backward()
        optimizer.step()
    return pg_loss.item()


def global_mean(x):
    parts = [None] * dist.get_world_size()
    dist.all_gather_object(parts, x)
    return sum(parts) / len(parts)


if __name__ == "__main__":
    dist.init_process_group("gloo", timeout=timedelta(seconds=24))
    local_rank = dist.get_rank()
    rng = random.Random(SEED + local_rank)
    agent = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 2)))
    optimizer = torch.optim.Adam(agent.parameters(), lr=2.5e-4)
    for update in range(1, 41):
        rollout = collect(agent.module, rng)
        pg_loss = learn(agent, optimizer, *rollout)
        mean_return = global_mean(rollout[1].sum().item() / EPISODES_PER_UPDATE)
        if local_rank == 0:
            print(f"update={update} episodic_return={mean_return:.2f} policy_loss={pg_loss:.4f}")
    dist.destroy_process_group()
