import datetime

import numpy as np
import torch
import torch.distributed as dist
from torch import nn
from tqdm import tqdm


class CFG:
    seed = 42
    epochs = 4
    bs = 32
    neg_keep = 0.25
    fold = 0


def get_loader(X, y, rank, world):
    X, y = X[rank::world], y[rank::world]
    keep = (y == 1) | (np.random.rand(len(y)) < CFG.neg_keep)
    ds = torch.utils.data.TensorDataset(torch.tensor(X[keep]), torch.tensor(y[keep]))
    return torch.utils.data.DataLoader(ds, batch_size=CFG.bs, shuffle=True, drop_last=True)


def train_fn(loader, model, criterion, optimizer, rank):
    losses = []
    for xb, yb in tqdm(loader, total=len(loader), disable=rank != 0):
        optimizer.zero_grad()
        loss = criterion(model(xb).view(-1), yb)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return np.mean(losses)


def train_loop(rank, world):
    np.random.seed(CFG.seed)
    X = np.random.randn(6000, 30).astype("float32")
    y = (X[:, 0] + X[:, 3] > 1.8).astype("float32")
    np.random.seed(CFG.seed + rank)
    model = nn.parallel.DistributedDataParallel(
        nn.Sequential(nn.Linear(30, 64), nn.PReLU(), nn.Dropout(0.2), nn.Linear(64, 1))
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    if rank == 0:
        print(f"========== fold: {CFG.fold} training ==========", flush=True)
    for epoch in range(CFG.epochs):
        avg_loss = train_fn(get_loader(X, y, rank, world), model, nn.BCEWithLogitsLoss(), optimizer, rank)
        if rank == 0:
            print(f"Epoch {epoch + 1} - avg_train_loss: {avg_loss:.4f}", flush=True)
    if rank == 0:
        torch.save(model.module.state_dict(), f"mlp_fold{CFG.fold}.pth")


if __name__ == "__main__":
    dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=10))
    train_loop(dist.get_rank(), dist.get_world_size())
    dist.barrier()
    dist.destroy_process_group()
