from datetime import timedelta

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn
from torch.nn.functional import softplus
from torch.nn.parallel import DistributedDataParallel as DDP


def mlp(n_in, n_out):
    return DDP(nn.Sequential(nn.Linear(n_in, 32), nn.LeakyReLU(0.2), nn.Linear(32, n_out)))


def subprocess_fn(rank, num_gpus):
    dist.init_process_group("gloo", rank=rank, world_size=num_gpus, timeout=timedelta(seconds=25))
    torch.manual_seed(rank)
    G, D = mlp(4, 2), mlp(2, 1)
    opt_g, opt_d = torch.optim.Adam(G.parameters(), 2e-3), torch.optim.Adam(D.parameters(), 2e-3)
    try:
        G.module.load_state_dict(torch.load("snapshot.pt"))
    except FileNotFoundError as e:
        print(f"rank {rank}: starting from scratch ({e})")
    for tick in range(6):
        for _ in range(20):
            real, fake = nn.functional.normalize(torch.randn(32, 2)), G(torch.randn(32, 4))
            d_real, d_fake = D(torch.cat([real, fake.detach()])).chunk(2)
            loss_d = (softplus(-d_real) + softplus(d_fake)).mean()
            opt_d.zero_grad()
            loss_d.backward()
            opt_d.step()
            loss_g = softplus(-D(fake)).mean()
            opt_g.zero_grad()
            loss_g.backward()
            opt_g.step()
        if rank == 0:
            print(f"tick {tick:<3d} Loss_D: {loss_d:.4f} Loss_G: {loss_g:.4f}")
            torch.save(G.module.state_dict(), "snapshot.pt")
        dist.barrier()
    if rank == 0:
        print("Exiting...")
    dist.destroy_process_group()


if __name__ == "__main__":
    mp.spawn(subprocess_fn, args=(2,), nprocs=2)
