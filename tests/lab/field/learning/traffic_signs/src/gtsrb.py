import datetime as dt

import torch
import torch.distributed as dist
import torch.nn as nn
from report import Reporter


class Solver:
    def __init__(self):
        self.chief = dist.get_rank() == 0
        torch.manual_seed(0)
        self.net = nn.Sequential(nn.Conv2d(3, 6, 5), nn.ReLU(), nn.Flatten(), nn.Linear(216, 7))
        torch.manual_seed(1 + dist.get_rank())
        self.opt = torch.optim.SGD(self.net.parameters(), lr=0.01, momentum=0.9)
        self.reporter = Reporter("confusion.txt")

    def average_gradients(self):
        for p in self.net.parameters():
            dist.all_reduce(p.grad)
            p.grad /= dist.get_world_size()

    def solve(self, iters):
        for i in range(1, iters + 1):
            crops, signs = torch.randn(16, 3, 10, 10), torch.randint(7, (16,))
            logits = self.net(crops)
            xent = nn.functional.cross_entropy(logits, signs)
            self.opt.zero_grad()
            xent.backward()
            self.average_gradients()
            self.opt.step()
            if i % 10 == 0:
                self.reporter.scalars(i, xent=xent.item())
            if self.chief and i % 35 == 0:
                self.reporter.confusion(i, torch.bincount(signs * 7 + logits.argmax(1), minlength=49))


if __name__ == "__main__":
    dist.init_process_group("gloo", timeout=dt.timedelta(seconds=15))
    Solver().solve(100)
    dist.destroy_process_group()
