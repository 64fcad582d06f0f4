import logging
import os
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn

T = 1000
BETAS = torch.linspace(1e-4, 0.02, T)
ABAR = (1 - BETAS).cumprod(0)
RANK = int(os.environ["RANK"])
logging.basicConfig(level="INFO", format=f"%(asctime)s - rank {RANK} - %(message)s")


def predict_noise(net, x, t):
    return net(torch.cat([x, t[:, None] / T], 1))


@torch.no_grad()
def draw_samples(net, n):
    x = torch.randn(n, 2)
    for t in reversed(range(T)):
        eps = predict_noise(net, x, torch.full((n,), t))
        x = (x - BETAS[t] / (1 - ABAR[t]).sqrt() * eps) / (1 - BETAS[t]).sqrt()
        x += BETAS[t].sqrt() * torch.randn_like(x)
    return x


def radial_error(net, total=50_000, chunk=100):
    logging.info("Generating %d samples", total)
    points = torch.cat([draw_samples(net, chunk) for _ in range(total // chunk)])
    return (points.norm(dim=1) - 1).abs().mean()


def main():
    dist.init_process_group("gloo", timeout=timedelta(seconds=20))
    net = nn.Sequential(nn.Linear(3, 128), nn.GELU(), nn.Linear(128, 128), nn.GELU(), nn.Linear(128, 2))
    wrapped = nn.parallel.DistributedDataParallel(net)
    adam = torch.optim.Adam(net.parameters(), 1e-3)
    for step in range(1, 401):
        x0 = nn.functional.normalize(torch.randn(64, 2), dim=1)
        t, noise = torch.randint(T, (64,)), torch.randn(64, 2)
        xt = ABAR[t, None].sqrt() * x0 + (1 - ABAR[t, None]).sqrt() * noise
        loss = (predict_noise(wrapped, xt, t) - noise).square().mean()
        adam.zero_grad()
        loss.backward()
        adam.step()
        if step % 40 == 0:
            logging.info("(step=%07d) Train Loss: %.4f", step, loss.item())
        if step % 200 == 0:
            if RANK == 0:
                logging.info("radial error %.4f", radial_error(net))
            dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
