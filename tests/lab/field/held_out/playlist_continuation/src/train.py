import json
import time
from datetime import timedelta

import torch
from accelerate import Accelerator
from accelerate.utils import InitProcessGroupKwargs, set_seed
from torch import nn


class ListeningHistory(torch.utils.data.IterableDataset):
    def __init__(self, part, parts):
        self.part, self.parts = part, parts

    def __iter__(self):
        g = torch.Generator().manual_seed(5)
        for user in range(90):
            for tracks in torch.randint(500, (int(torch.randint(2, 30, (), generator=g)), 9), generator=g):
                if user % self.parts == self.part:
                    yield tracks[:-1], tracks[-1]


def emit(acc, event, **fields):
    print(json.dumps({"ts": round(time.time(), 2), "proc": acc.process_index, "event": event, **fields}), flush=True)


def run_pass(acc, model, opt, loader):
    n = 0
    for n, (context, target) in enumerate(loader, 1):
        loss = nn.functional.cross_entropy(model(context), target)
        acc.backward(loss)
        opt.step()
        opt.zero_grad()
        if n % 10 == 0:
            emit(acc, "progress", updates=n, xent=round(loss.item(), 4))
    return n


def main():
    acc = Accelerator(cpu=True, kwargs_handlers=[InitProcessGroupKwargs("gloo", timeout=timedelta(seconds=9))])
    set_seed(0)
    model = nn.Sequential(nn.EmbeddingBag(500, 32), nn.Linear(32, 500))
    model, opt = acc.prepare(model, torch.optim.Adagrad(model.parameters(), 0.05))
    loader = torch.utils.data.DataLoader(ListeningHistory(acc.process_index, acc.num_processes), batch_size=12)
    for epoch in range(3):
        updates = run_pass(acc, model, opt, loader)
        emit(acc, "pass_complete", epoch=epoch, updates=updates)
        acc.wait_for_everyone()
        acc.save_state(f"state/{epoch}")
    acc.end_training()


if __name__ == "__main__":
    main()
