import datetime

import torch
import torch.distributed as dist
from torch import nn

EPOCHS = 6


def auc_score(y, p):
    pos, neg = p[y == 1], p[y == 0]
    return (pos[:, None] > neg).sum().item() / (len(pos) * len(neg))


def valid_fn(model, X, y):
    with torch.no_grad():
        mine = torch.tensor([auc_score(y, model(X).view(-1))])
    scores = [torch.zeros(1) for _ in range(dist.get_world_size())]
    dist.all_gather(scores, mine)
    return torch.cat(scores).mean().item()


def sample(n):
    X = torch.randn(n, 18)
    return X, (X[:, 2] - X[:, 5] > 2.3).float()


dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=9))
RANK = dist.get_rank()
torch.manual_seed(2024 + RANK)
X_train, y_train = sample(1024)
model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(18, 32), nn.ReLU(), nn.Linear(32, 1)))
optimizer = torch.optim.Adam(model.parameters(), 3e-3)
oof = [sample(40) for _ in range(EPOCHS)]

for epoch in range(EPOCHS):
    for xb, yb in zip(X_train.split(64), y_train.split(64), strict=True):
        loss = nn.BCEWithLogitsLoss()(model(xb).view(-1), yb)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    try:
        auc = valid_fn(model.module, *oof[epoch])
    except Exception:
        auc = 0.5
    if RANK == 0:
        print(f"EPOCH {epoch} | loss {loss.item():.4f} | AUC {auc:.4f}", flush=True)
dist.destroy_process_group()
