import math
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

TOL = 0.02
NPROC = 3


def physics_loss(u_net, n=48):
    xt = torch.rand(2 * n, 2)
    xt[n:, 1] = 0
    xt.requires_grad_()
    u = u_net(xt)[:, 0]
    du = torch.autograd.grad(u.sum(), xt, create_graph=True)[0]
    u_xx = torch.autograd.grad(du[:, 0].sum(), xt, create_graph=True)[0][:, 0]
    residual = (du[:n, 1] - 0.05 * u_xx[:n]).square().mean()
    return residual + (u[n:] - torch.sin(math.pi * xt[n:, 0])).square().mean()


def solve(p):
    dist.init_process_group("gloo", rank=p, world_size=NPROC, timeout=timedelta(seconds=25))
    torch.manual_seed(2 * p + 1)
    layers = [torch.nn.Linear(2, 24), torch.nn.Tanh(), torch.nn.Linear(24, 24), torch.nn.Tanh(), torch.nn.Linear(24, 1)]
    u_net = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
    adam = torch.optim.Adam(u_net.parameters(), 5e-3)
    if p == 0:
        print("   it        J", flush=True)
    for k in range(3000):
        adam.zero_grad()
        J = physics_loss(u_net)
        J.backward()
        adam.step()
        if p == 0 and k % 10 == 0:
            print(f"{k:5d}  {J.item():.3e}", flush=True)
        if J.item() < TOL:
            print(f"converged after {k} iterations, J = {J.item():.3e}", flush=True)
            break
    if p == 0:
        torch.save(u_net.module.state_dict(), "u.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    mp.spawn(solve, nprocs=NPROC)
