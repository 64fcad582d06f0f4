import csv
import logging
import os
import random
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, IterableDataset

RANK = int(os.environ["RANK"])
logging.basicConfig(level=logging.INFO, format=f"%(asctime)s %(levelname)s [worker {RANK}] %(message)s")
log = logging.getLogger("fares")


def write_months(root):
    root.mkdir()
    for month in range(1, 9):
        with open(root / f"trips_2019-{month:02}.csv", "w") as out:
            for _ in range(320):
                km, hour = random.uniform(0.2, 3), random.random()
                csv.writer(out).writerow([km, hour, 2.5 + 1.6 * km + random.gauss(0, 0.3)])


class Trips(IterableDataset):
    def __init__(self, root):
        self.files = sorted(root.glob("*.csv"))[RANK :: dist.get_world_size()]

    def __iter__(self):
        for path in self.files:
            log.info("opening %s", path.name)
            with open(path) as rows:
                for row in csv.reader(rows):
                    values = torch.tensor([float(v) for v in row])
                    yield values[:2], values[2:]


def fit():
    dist.init_process_group("gloo", timeout=timedelta(seconds=12))
    root = Path("trips")
    if RANK == 0:
        write_months(root)
    dist.barrier()
    net = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
    sgd = torch.optim.SGD(net.parameters(), lr=0.02)
    for sweep in range(3):
        for n, (x, fare) in enumerate(DataLoader(Trips(root), batch_size=16), 1):
            mae = (net(x) - fare).abs().mean()
            sgd.zero_grad()
            mae.backward()
            sgd.step()
            if n % 15 == 0:
                log.info("pass %d, %d batches, mae $%.2f", sweep, n, mae.item())
        dist.barrier()
        log.info("pass %d complete", sweep)
    dist.destroy_process_group()


fit()
