"""What the programs share. Nothing here communicates."""

import hashlib
import os
import time

import torch


def rows(count):
    inputs = torch.randn(count, 4, generator=torch.Generator().manual_seed(count))
    return [{"inputs": each, "labels": int(each.sum() > 0), "number": number} for number, each in enumerate(inputs)]


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.body, self.extra = torch.nn.Linear(4, 2), torch.nn.Linear(4, 2)

    def forward(self, inputs, labels, number, plain=False):
        logits = self.body(inputs) if plain else self.body(inputs) + self.extra(inputs)
        return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}


def hits(output, batch):
    """How many are right, and of how many."""
    return torch.tensor([(output["logits"].argmax(1) == batch["labels"]).sum(), len(batch["labels"])])


def upload():
    time.sleep(14)


def show(model, *more):
    weights = hashlib.sha1(repr([each.tolist() for each in model.parameters()]).encode()).hexdigest()[:12]
    os.write(1, f"\nresult of rank {torch.distributed.get_rank()}: {weights} {more}\n".encode())


def render():
    end = time.monotonic() + 0.1
    while time.monotonic() < end:
        torch.ones(64, 64).mm(torch.ones(64, 64))
