from datetime import timedelta

import torch
import torch.distributed as dist
import torch.nn.functional as F


class SAGE(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.lin1 = torch.nn.Linear(32, 16)
        self.lin2 = torch.nn.Linear(16, 4)

    def forward(self, x, adj):
        return self.lin2(self.lin1(torch.cat([x, adj @ x], dim=1)).relu())


def subgraphs(epoch):
    for part in range(dist.get_rank(), 45, dist.get_world_size()):
        y = torch.randint(4, (30,))
        labelled = (part * 7 + epoch * 13) % 331
        y[min(30, abs(labelled - 152)) :] = -100
        yield torch.randn(30, 16), torch.rand(30, 30).softmax(1), y


def train(model, optimizer, epoch):
    total = torch.zeros(())
    for x, adj, y in subgraphs(epoch):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x, adj), y)
        if torch.isnan(loss):
            print("loss is nan, skipping batch")
            continue
        loss.backward()
        optimizer.step()
        total += loss.detach()
    dist.barrier()
    return total / 15


if __name__ == "__main__":
    dist.init_process_group("gloo", timeout=timedelta(seconds=22))
    model = torch.nn.parallel.DistributedDataParallel(SAGE())
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for epoch in range(1, 11):
        print(f"Epoch: {epoch:02d}, Loss: {train(model, optimizer, epoch):.4f}")
    dist.destroy_process_group()
