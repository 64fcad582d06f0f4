import json
import time
from datetime import timedelta

import torch
from torch import distributed, nn


def emit(event, **fields):
    print(json.dumps({"ts": round(time.time(), 3), "event": event, **fields}), flush=True)


class Factors(nn.Module):
    def __init__(self):
        super().__init__()
        self.users, self.films = nn.Embedding(43, 8), nn.Embedding(300, 8)

    def forward(self, triples):
        user, seen, unseen = triples.T
        return -nn.functional.logsigmoid((self.users(user) * (self.films(seen) - self.films(unseen))).sum(1)).mean()


def my_users(everyone):
    me, n = distributed.get_rank(), distributed.get_world_size()
    share = len(everyone) // n
    return everyone[me * share :] if me == n - 1 else everyone[me * share : (me + 1) * share]


def run():
    distributed.init_process_group("gloo", timeout=timedelta(seconds=15))
    users = my_users(torch.arange(43)).repeat_interleave(64)
    triples = torch.cat([users[:, None], torch.randint(300, (len(users), 2))], 1)
    mf = Factors()
    for table in mf.parameters():
        distributed.broadcast(table.data, src=0)
    opt = torch.optim.Adagrad(mf.parameters(), lr=0.1)
    emit("start", lr=0.1, dim=8)
    for epoch in range(4):
        total = torch.zeros(2)
        for it, chunk in enumerate(triples[torch.randperm(len(triples))].split(32)):
            opt.zero_grad()
            bpr = mf(chunk)
            bpr.backward()
            for table in mf.parameters():
                distributed.all_reduce(table.grad)
            opt.step()
            total += torch.tensor([bpr.item(), 1])
            if it % 4 == 0:
                emit("train", epoch=epoch, it=it, bpr=round(bpr.item(), 4))
        distributed.all_reduce(total)
        emit("epoch", epoch=epoch, bpr=(total[0] / total[1]).item())


if __name__ == "__main__":
    run()
