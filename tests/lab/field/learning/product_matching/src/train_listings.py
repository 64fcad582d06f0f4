import sys
from datetime import timedelta

import torch
import torch.distributed as dist
from model import ListingEncoder
from tqdm import trange


def next_listings(gen, size=8):
    tokens = torch.randint(500, (size, 10), generator=gen)
    has_photo = torch.rand(size, generator=gen) < 0.45
    return (tokens, torch.randn(size, 40, generator=gen), has_photo), tokens[:, 0] % 6


def main():
    dist.init_process_group("gloo", timeout=timedelta(seconds=25))
    gen = torch.Generator().manual_seed(6 + dist.get_rank())
    encoder = torch.nn.parallel.DistributedDataParallel(ListingEncoder(6))
    optimizer = torch.optim.Adagrad(encoder.parameters(), lr=0.1)
    with trange(400, file=sys.stdout, disable=dist.get_rank() != 0, unit="batch", ncols=90) as steps:
        for _ in steps:
            inputs, category = next_listings(gen)
            loss = torch.nn.functional.cross_entropy(encoder(*inputs), category)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            steps.set_description(f"xent {loss.item():.3f}", refresh=False)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
