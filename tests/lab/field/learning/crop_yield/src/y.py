from datetime import timedelta

import numpy as np
import torch
import torch.distributed as dist


def score(m, fields):
    errs = []
    with torch.no_grad():
        for f in fields.split(10):
            e = (m(f[:, :6])[:, 0] - f[:, 6]).pow(2).mean()
            got = [torch.zeros(()) for _ in range(2)]
            dist.all_gather(got, e)
            errs += got
    return torch.stack(errs).mean().sqrt()


def go(r):
    dist.init_process_group("gloo", rank=r, world_size=2, timeout=timedelta(seconds=10))
    torch.manual_seed(0)
    tr, te = torch.randn(400, 7), torch.randn(141, 7)
    m = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(6, 1))
    o = torch.optim.SGD(m.parameters(), 0.05)
    for e in range(5):
        for b in tr[r::2].split(20):
            o.zero_grad()
            (m(b[:, :6])[:, 0] - b[:, 6]).pow(2).mean().backward()
            o.step()
        rmse = score(m, te[np.array_split(np.arange(len(te)), 2)[r]])
        if not r:
            print(e, float(rmse))


if __name__ == "__main__":
    torch.multiprocessing.spawn(go, nprocs=2)
