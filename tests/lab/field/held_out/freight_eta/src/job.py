from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from telemetry import RunLogger
from torch import nn


@dataclass
class JobConfig:
    rounds: int = 6
    batches: int = 20
    report_every: int = 2


class EtaJob:
    def __init__(self, cfg):
        self.cfg, self.log = cfg, RunLogger("eta-train")
        self.leader = dist.get_rank() == 0
        self.model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(14, 40), nn.ELU(), nn.Linear(40, 1)))
        self.opt = torch.optim.AdamW(self.model.parameters(), 3e-3)

    def optimize(self):
        for _ in range(self.cfg.batches):
            legs = torch.rand(48, 14)
            loss = nn.functional.l1_loss(self.model(legs), legs[:, :4].sum(1, keepdim=True))
            self.opt.zero_grad()
            loss.backward()
            self.opt.step()
        return loss.item()

    def publish_feature_weights(self):
        with self.log.span("feature_report"):
            Path("weights.txt").write_text(str(self.model.module[0].weight.abs().mean(0).tolist()))

    def execute(self):
        for n in range(1, self.cfg.rounds + 1):
            with self.log.span("optimize"):
                mae = self.optimize()
            self.log.info("round finished", round=n, mae_h=f"{mae:.3f}")
            if self.leader and n % self.cfg.report_every == 0:
                self.publish_feature_weights()


if __name__ == "__main__":
    dist.init_process_group("gloo", timeout=timedelta(seconds=8))
    EtaJob(JobConfig()).execute()
    dist.destroy_process_group()
