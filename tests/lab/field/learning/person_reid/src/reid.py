import json
import time
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, Subset, TensorDataset


def emit(**record):
    if dist.get_rank() == 0:
        print(json.dumps({"t": round(time.time(), 2), **record}), flush=True)


def crops(count, centres):
    ids = torch.randint(len(centres), (count,))
    return TensorDataset(centres[ids] + torch.randn(count, 64), ids)


class Engine:
    def __init__(self):
        self.rank, self.world = dist.get_rank(), dist.get_world_size()
        torch.manual_seed(0)
        centres = torch.randn(30, 64)
        self.train_set, self.gallery = crops(768, centres), crops(130, centres)
        self.net = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 30)))
        self.opt = torch.optim.SGD(self.net.parameters(), lr=0.1, momentum=0.9)

    def fit_once(self, epoch):
        sampler = DistributedSampler(self.train_set)
        sampler.set_epoch(epoch)
        for x, pid in DataLoader(self.train_set, 24, sampler=sampler):
            self.opt.zero_grad()
            loss = F.cross_entropy(self.net(x), pid, label_smoothing=0.1)
            loss.backward()
            self.opt.step()
        emit(mode="train", epoch=epoch, id_loss=round(loss.item(), 4))

    @torch.no_grad()
    def rank1(self):
        # No padding: duplicated crops would inflate the score.
        mine = Subset(self.gallery, range(self.rank, len(self.gallery), self.world))
        totals = torch.zeros(2)
        for x, pid in DataLoader(mine, 16):
            hits = torch.tensor([(self.net.module(x).argmax(1) == pid).sum(), len(pid)], dtype=torch.float)
            dist.all_reduce(hits)
            totals += hits
        return (totals[0] / totals[1]).item()

    def run(self, epochs, test_every):
        for epoch in range(1, epochs + 1):
            self.fit_once(epoch)
            if epoch % test_every == 0:
                emit(mode="val", epoch=epoch, rank1=round(self.rank1(), 4))
                dist.barrier()


if __name__ == "__main__":
    dist.init_process_group("gloo", timeout=timedelta(seconds=25))
    Engine().run(epochs=9, test_every=3)
    dist.destroy_process_group()
