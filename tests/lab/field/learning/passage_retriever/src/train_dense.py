from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn


def gather_negatives(vectors):
    pool = [torch.empty_like(vectors) for _ in range(dist.get_world_size())]
    dist.all_gather(pool, vectors.detach())
    pool.pop(dist.get_rank())
    return torch.cat([vectors, *pool])


def main():
    dist.init_process_group("gloo", timeout=timedelta(seconds=20))
    rank = dist.get_rank()
    torch.manual_seed(0)
    pairs = torch.randint(1000, (1001, 2, 12))[rank :: dist.get_world_size()]
    encoder = nn.parallel.DistributedDataParallel(nn.EmbeddingBag(1000, 32))
    optimizer = torch.optim.AdamW(encoder.parameters(), lr=1e-3)
    for epoch in range(2):
        batches = pairs.split(16)
        for step, batch in enumerate(batches):
            query, passage = encoder(batch.flatten(0, 1)).view(len(batch), 2, -1).unbind(1)
            scores = query @ gather_negatives(passage.contiguous()).T
            loss = nn.functional.cross_entropy(scores, torch.arange(len(batch)))
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            if rank == 0 and step % 10 == 0:
                print(f"Epoch: {epoch}: Step: {step}/{len(batches)}, loss={loss:f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
