from datetime import timedelta

import torch
import torch.distributed as dist
from hooks import ExportEmbeddings, Printer


class MF(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.users, self.items = torch.nn.Embedding(60, 4), torch.nn.Embedding(90, 4)

    def forward(self, u, i):
        return 3 + (self.users(u) * self.items(i)).sum(1)


class Runner:
    def __init__(self, hooks):
        self.hooks = [h for h in hooks if dist.get_rank() == 0 or not h.master_only]
        self.model = torch.nn.parallel.DistributedDataParallel(MF())
        self.opt = torch.optim.Adam(self.model.parameters(), 0.03)

    def fire(self, event):
        for hook in self.hooks:
            getattr(hook, event)(self)

    def go(self, epochs):
        for epoch in range(epochs):
            for _ in range(14):
                u, i = torch.randint(60, (96,)), torch.randint(90, (96,))
                loss = (self.model(u, i) - (1 + u % 3 + i % 3)).pow(2).mean()
                self.opt.zero_grad()
                loss.backward()
                self.opt.step()
            self.epoch, self.mse = epoch, loss.item()
            self.fire("after_epoch")
        self.fire("after_run")


def entry(rank, n):
    dist.init_process_group("gloo", rank=rank, world_size=n, timeout=timedelta(seconds=25))
    Runner([Printer(), ExportEmbeddings()]).go(6)
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.spawn(entry, args=(2,), nprocs=2)
