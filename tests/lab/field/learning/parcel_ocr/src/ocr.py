import logging
import string
from datetime import timedelta

import torch
from torch import distributed as D
from torch import multiprocessing, nn

ALPHABET = {c: i for i, c in enumerate(string.digits + string.ascii_uppercase)}
POSTCODES = [["SW1A1A", "EC2N4A", "M602LA"], ["LS14AP", "G11 XQ", "CF101E"]]


class Engine:
    def __init__(self, rank):
        self.rank = rank
        self.log = logging.getLogger(f"ocr.node{rank}")
        self.reader = nn.parallel.DistributedDataParallel(nn.Linear(30, len(ALPHABET)))
        self.optim = torch.optim.Adadelta(self.reader.parameters())

    def run_epoch(self, n):
        for _ in range(30):
            cost = nn.functional.cross_entropy(self.reader(torch.randn(24, 30)), torch.randint(36, (24,)))
            self.optim.zero_grad()
            cost.backward()
            self.optim.step()
        self.log.info("epoch %d cost %.3f", n, cost.item())

    def char_error_rate(self):
        tally = torch.zeros(2)
        for code in POSTCODES[self.rank]:
            truth = torch.tensor([ALPHABET[c] for c in code])
            read = self.reader.module(torch.randn(len(code), 30)).argmax(1)
            tally += torch.tensor([(read != truth).sum(), len(code)])
        D.all_reduce(tally)
        return tally[0] / tally[1]

    def __call__(self):
        for n in range(1, 7):
            self.run_epoch(n)
            if n % 2 == 0:
                try:
                    self.log.info("CER %.3f", self.char_error_rate())
                except KeyError:
                    self.log.exception("CER unavailable, carrying on")


def entry(rank):
    logging.basicConfig(level=logging.INFO, format="[%(asctime)s][%(name)s][%(levelname)s] - %(message)s")
    D.init_process_group("gloo", rank=rank, world_size=2, timeout=timedelta(seconds=12))
    Engine(rank)()


if __name__ == "__main__":
    multiprocessing.spawn(entry, nprocs=2)
