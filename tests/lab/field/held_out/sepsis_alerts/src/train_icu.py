"""Hourly sepsis risk from ICU vitals."""

import logging
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import ConcatDataset, DataLoader, TensorDataset

WARDS = {"micu": 240, "sicu": 208, "ccu": 176, "neuro": 160, "trauma": 192, "burn": 128}
log = logging.getLogger("icu")


def read_ward(stays):
    vitals = torch.randn(stays, 12, 7)
    return TensorDataset(vitals, (vitals[:, -3:, 0].mean(1) > 0.4).float())


class RiskGRU(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru = nn.GRU(7, 24, batch_first=True)
        self.out = nn.Linear(24, 1)

    def forward(self, vitals):
        return self.out(self.gru(vitals)[1][-1]).squeeze(-1)


class Experiment:
    def __init__(self, rank, world):
        self.rank = rank
        wards = list(WARDS)[rank::world]
        log.info("reading wards %s", ", ".join(wards))
        self.loader = DataLoader(ConcatDataset([read_ward(WARDS[w]) for w in wards]), batch_size=16, shuffle=True)
        self.model = DistributedDataParallel(RiskGRU())
        self.optim = torch.optim.Adam(self.model.parameters(), 3e-3)

    def fit_once(self, epoch):
        for i, (vitals, onset) in enumerate(self.loader, 1):
            loss = nn.functional.binary_cross_entropy_with_logits(self.model(vitals), onset)
            self.optim.zero_grad()
            loss.backward()
            self.optim.step()
            if i % 6 == 0:
                log.info("ep %d it %d bce=%.4f", epoch, i, loss.item())

    def snapshot(self, epoch):
        if self.rank == 0:
            torch.save(self.model.module.state_dict(), f"risk_{epoch}.pt")
        dist.barrier()

    def run(self):
        for epoch in range(4):
            self.fit_once(epoch)
            self.snapshot(epoch)


if __name__ == "__main__":
    dist.init_process_group("gloo", timeout=timedelta(seconds=10))
    logging.basicConfig(level=logging.INFO, format=f"%(asctime)s [worker {dist.get_rank()}] %(levelname)s %(message)s")
    torch.manual_seed(dist.get_rank())
    Experiment(dist.get_rank(), dist.get_world_size()).run()
    dist.destroy_process_group()
