import random
import time

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

ENTITIES = 40


def build_graph():
    rng = random.Random(0)
    triples = [(rng.randrange(1, ENTITIES), rng.randrange(4), rng.randrange(ENTITIES)) for _ in range(1400)]
    return triples + [(0, 3, tail) for tail in range(ENTITIES)]


def corrupt(triple, known):
    head, relation, tail = triple
    while (head, relation, tail) in known:
        tail = random.randrange(ENTITIES)
    return head, relation, tail


class TransE(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.e, self.r = torch.nn.Embedding(ENTITIES, 16), torch.nn.Embedding(4, 16)

    def forward(self, t):
        return (self.e(t[..., 0]) + self.r(t[..., 1]) - self.e(t[..., 2])).norm(dim=-1)


def run(rank, size):
    dist.init_process_group("gloo", rank=rank, world_size=size)
    triples = build_graph()
    known = set(triples)
    share = len(triples) // size
    mine = triples[rank * share : (rank + 1) * share]
    model = torch.nn.parallel.DistributedDataParallel(TransE())
    opt = torch.optim.SGD(model.parameters(), lr=0.5)
    for epoch in range(5):
        for b in range(share // 40):
            pos = mine[40 * b : 40 * (b + 1)]
            d_pos, d_neg = model(torch.tensor([pos, [corrupt(t, known) for t in pos]]))
            loss = (1 + d_pos - d_neg).relu().mean()
            opt.zero_grad()
            print(
                f"{time.strftime('%X')} proc {rank} epoch {epoch} batch {b} margin loss {loss.item():.3f}", flush=True
            )
            loss.backward()
            opt.step()
    dist.destroy_process_group()


if __name__ == "__main__":
    mp.spawn(run, args=(2,), nprocs=2)
