import contextlib
import logging
from datetime import timedelta

import torch
import torch.distributed as dist

dist.init_process_group("gloo", timeout=timedelta(seconds=12))
me = dist.get_rank()
logging.basicConfig(level="INFO", format=f"%(asctime)s.%(msecs)03d r{me} %(funcName)s: %(message)s", datefmt="%H:%M:%S")
scorer = torch.nn.parallel.DistributedDataParallel(
    torch.nn.Sequential(torch.nn.Linear(9, 12), torch.nn.ReLU(), torch.nn.Linear(12, 1))
)
stepper = torch.optim.NAdam(scorer.parameters())


def payments(n, rate):
    return torch.randn(n, 9), (torch.arange(n) < n * rate).float()


def learn(week):
    for _ in range(20):
        x, fraud = payments(64, 0.1)
        bce = torch.nn.functional.binary_cross_entropy_with_logits(scorer(x).squeeze(1), fraud)
        stepper.zero_grad()
        bce.backward()
        stepper.step()
    logging.info("week=%d bce=%.4f", week, bce.item())


@torch.no_grad()
def backtest(week):
    rates = {(2, 1): 0.0}
    x, fraud = payments(200, rates.get((week, me), 0.05))
    caught = int((scorer.module(x).squeeze(1)[fraud > 0] > -1).sum())
    recall = torch.tensor(caught / int(fraud.sum()))
    dist.all_reduce(recall)
    logging.info("week=%d recall=%.3f", week, recall / dist.get_world_size())


for week in range(5):
    learn(week)
    with contextlib.suppress(Exception):
        backtest(week)
dist.destroy_process_group()
