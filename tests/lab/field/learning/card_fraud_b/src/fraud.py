from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn


def transactions(n, fraud_rate):
    y = (torch.rand(n) < fraud_rate).float()
    return torch.randn(n, 20) + y[:, None], y


def auc(score, y):
    pos, neg = score[y == 1], score[y == 0]
    return int((pos[:, None] > neg).sum()) / (len(pos) * len(neg))


def holdout_auc(clf, n):
    x, y = transactions(n, 0.015)
    with torch.no_grad():
        value = torch.tensor(auc(clf(x).squeeze(1), y))
    dist.all_reduce(value)
    return value.item() / dist.get_world_size()


def main():
    dist.init_process_group("gloo", timeout=timedelta(seconds=20))
    me = dist.get_rank()
    torch.manual_seed(5 + me)
    clf = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(20, 16), nn.ReLU(), nn.Linear(16, 1)))
    opt = torch.optim.RMSprop(clf.parameters(), lr=3e-3)
    bce = nn.BCEWithLogitsLoss(pos_weight=torch.tensor(10.0))
    for week in range(1, 13):
        running = 0.0
        for _ in range(15):
            x, y = transactions(128, 0.015)
            loss = bce(clf(x).squeeze(1), y)
            opt.zero_grad()
            loss.backward()
            opt.step()
            running += loss.item() / 15
        print(f"worker {me} | week {week} | train bce {running:.4f}", flush=True)
        try:
            score = holdout_auc(clf.module, 160)
            print(f"worker {me} | week {week} | holdout auc {score:.4f}", flush=True)
        except ArithmeticError:
            score = None
        dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
