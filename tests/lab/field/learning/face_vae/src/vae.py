from datetime import timedelta

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn


class VAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.enc, self.dec = nn.Linear(144, 16), nn.Linear(8, 144)

    def forward(self, x):
        mu, logvar = self.enc(x).chunk(2, dim=1)
        recon = self.dec(mu + torch.randn_like(mu) * (0.5 * logvar).exp()).sigmoid()
        return recon, (recon - x).square().sum() - 0.5 * (1 + logvar - mu**2 - logvar.exp()).sum()


def test(model, rank, epoch):
    test_loss = torch.zeros(1)
    with torch.no_grad():
        for i, data in enumerate(torch.rand(100, 144).split(32)):
            recon, loss = model(data)
            test_loss += loss
            if rank == 0 and i == 3:
                torch.save(recon.view(32, 1, 12, 12), f"reconstruction_{epoch}.pt")
    dist.all_reduce(test_loss)
    print(f"====> Test set loss: {test_loss.item() / 200:.4f}", flush=True)


def demo(rank, world_size):
    dist.init_process_group("gloo", rank=rank, world_size=world_size, timeout=timedelta(seconds=25))
    model = nn.parallel.DistributedDataParallel(VAE())
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    for epoch in range(1, 4):
        for data in torch.rand(640, 144).split(32):
            optimizer.zero_grad()
            _, loss = model(data)
            loss.backward()
            optimizer.step()
        print(f"====> Epoch: {epoch} Average loss: {loss.item() / 32:.4f}", flush=True)
        test(model, rank, epoch)
    dist.destroy_process_group()


if __name__ == "__main__":
    mp.spawn(demo, args=(2,), nprocs=2)
