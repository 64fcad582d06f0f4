import json
from dataclasses import asdict, dataclass
from datetime import timedelta

import torch
from accelerate import Accelerator
from accelerate.utils import set_seed


@dataclass
class Config:
    residues: int = 30
    lr: float = 0.01
    epochs: int = 6
    report_every: int = 50


class StabilityTrainer:
    def __init__(self, cfg):
        self.cfg, self.accel, self.step = cfg, Accelerator(cpu=True), 0
        set_seed(0)
        seqs = torch.randint(20, (640, cfg.residues))
        ddg = torch.randn(20)[seqs].sum(1) / 5
        loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(seqs, ddg), 16, shuffle=True)
        net = torch.nn.Sequential(torch.nn.EmbeddingBag(20, 12), torch.nn.BatchNorm1d(12), torch.nn.Linear(12, 1))
        self.net, self.opt, self.loader = self.accel.prepare(net, torch.optim.Adam(net.parameters(), cfg.lr), loader)
        self.accel.print(json.dumps(asdict(cfg)), flush=True)

    def report(self, pred, ddg):
        if not self.accel.is_main_process:
            return
        pred, ddg = self.accel.gather((pred, ddg))
        print(json.dumps({"step": self.step, "pearson": torch.corrcoef(torch.stack([pred, ddg]))[0, 1].item()}))

    def train(self):
        for epoch in range(self.cfg.epochs):
            for seqs, ddg in self.loader:
                pred = self.net(seqs).squeeze(-1)
                loss = torch.nn.functional.huber_loss(pred, ddg)
                self.opt.zero_grad()
                self.accel.backward(loss)
                self.opt.step()
                self.step += 1
                if self.step % self.cfg.report_every == 0:
                    self.report(pred.detach(), ddg)
            self.accel.print(
                json.dumps({"epoch": epoch, "step": self.step, "huber": round(loss.item(), 5)}), flush=True
            )
        self.accel.end_training()


if __name__ == "__main__":
    torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=22))
    StabilityTrainer(Config()).train()
