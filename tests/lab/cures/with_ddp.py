from datetime import timedelta

import parts
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader


def save(model):
    if dist.get_rank() == 0:
        torch.save(model.module.state_dict(), "checkpoint.pt")
    dist.barrier()


def evaluate(model, loader):
    model.eval()
    totals = torch.zeros(2, dtype=torch.long)
    with torch.no_grad():
        for batch in loader:
            totals += parts.hits(model(**batch), batch)
    dist.all_reduce(totals)
    return totals.tolist()


def main():
    dist.init_process_group("gloo", timeout=timedelta(minutes=30))
    rank = dist.get_rank()
    model = DistributedDataParallel(parts.Network())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    rows = parts.rows(48)[rank::2]
    train_loader = DataLoader(rows, batch_size=4)
    eval_loader = DataLoader(parts.rows(17)[rank::2], batch_size=4)
    score = None
    for _epoch in range(3):
        model.train()
        for batch in train_loader:
            optimizer.zero_grad()
            loss = model(**batch)["loss"]
            loss.backward()
            optimizer.step()
        score = evaluate(model, eval_loader)
        save(model)
    parts.show(model, score)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
