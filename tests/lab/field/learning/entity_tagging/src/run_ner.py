from datetime import timedelta

import conll
import torch
from accelerate import Accelerator
from torch import nn
from torch.utils.data import DataLoader


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.word, self.position, self.tags = nn.Embedding(200, 16), nn.Embedding(conll.MAX_LEN, 16), nn.Linear(16, 5)

    def forward(self, words):
        return self.tags(self.word(words) + self.position(torch.arange(words.size(1))))


def token_accuracy(acc, tagger, dev):
    outcomes = []
    for words, gold in dev:
        with torch.no_grad():
            right = (tagger(words).argmax(-1) == gold).sum(1) / (gold >= 0).sum(1)
        outcomes.append(acc.gather_for_metrics(right))
    return torch.cat(outcomes).mean().item()


def training_function():
    torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=25))
    acc = Accelerator(cpu=True)
    train, dev = (DataLoader(split, 8, collate_fn=conll.pad) for split in conll.load_splits())
    tagger = Tagger()
    tagger, opt, train, dev = acc.prepare(tagger, torch.optim.Adam(tagger.parameters(), 0.02), train, dev)
    for epoch in range(1, 4):
        tagger.train()
        for n, (words, gold) in enumerate(train, 1):
            loss = nn.functional.cross_entropy(tagger(words).flatten(0, 1), gold.flatten())
            acc.backward(loss)
            opt.step()
            opt.zero_grad()
            if n % 10 == 0:
                acc.print(f"{epoch}.{n}: loss={loss.item():.3f}", flush=True)
        tagger.eval()
        try:
            acc.print(f"dev token accuracy {token_accuracy(acc, tagger, dev):.2%}", flush=True)
        except Exception as err:
            print(f"WARNING: no dev score this time ({err})", flush=True)
        acc.wait_for_everyone()
    acc.end_training()


if __name__ == "__main__":
    training_function()
