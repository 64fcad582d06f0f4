import json
import time
from datetime import timedelta

import torch
import torch.distributed as td
from torch import nn

N_USERS, N_ITEMS, BATCH = 203, 500, 64


class TwoTower(nn.Module):
    def __init__(self):
        super().__init__()
        self.users = nn.Embedding(N_USERS, 8)
        self.items = nn.Embedding(N_ITEMS, 8)

    def forward(self, user, item):
        return (self.users(user) * self.items(item)).sum(-1)


def emit(event, **fields):
    print(json.dumps({"ts": round(time.time(), 3), "worker": td.get_rank(), "event": event, **fields}))


def impressions():
    g = torch.Generator().manual_seed(11)
    user = (torch.rand(9000, generator=g) ** 1.3 * N_USERS).long()
    item = torch.randint(N_ITEMS, (9000,), generator=g)
    rows = torch.stack([user, item, (user + item) % 2], dim=1)
    return rows[user % td.get_world_size() == td.get_rank()]


def run():
    td.init_process_group("gloo", timeout=timedelta(seconds=25))
    net = nn.parallel.DistributedDataParallel(TwoTower())
    opt = torch.optim.Adagrad(net.parameters(), lr=0.1)
    rows = impressions()
    seen = 0
    for day in range(3):
        for batch in rows[torch.randperm(len(rows))].split(BATCH):
            logloss = nn.functional.binary_cross_entropy_with_logits(net(batch[:, 0], batch[:, 1]), batch[:, 2].float())
            opt.zero_grad()
            logloss.backward()
            opt.step()
            seen += 1
            if seen % 25 == 0:
                emit("progress", global_step=seen, logloss=round(logloss.item(), 4))
        emit("pass_end", epoch=day, global_step=seen)
    if td.get_rank() == 0:
        torch.save(net.module.state_dict(), "towers.pt")
    td.destroy_process_group()


if __name__ == "__main__":
    run()
