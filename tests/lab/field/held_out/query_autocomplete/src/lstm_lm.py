import json
import logging
import os
import random
import string
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn

logging.basicConfig(format="%(asctime)s - %(levelname)s - %(name)s -   %(message)s", level=logging.INFO)
logger = logging.getLogger(__name__)


class Completer(nn.Module):
    def __init__(self, n):
        super().__init__()
        self.emb, self.rnn, self.head = nn.Embedding(n, 16), nn.LSTM(16, 32, batch_first=True), nn.Linear(32, n)

    def forward(self, ids):
        return self.head(self.rnn(self.emb(ids))[0])


def load_and_cache_queries(local_rank):
    rng = random.Random(0)
    queries = ["".join(rng.choices(string.ascii_lowercase + " ", k=14)) for _ in range(640)]
    alphabet = sorted(set("".join(queries)))
    if local_rank == 0 and not os.path.exists("alphabet.json"):
        logger.info("Writing %d symbols to alphabet.json", len(alphabet))
        with open("alphabet.json", "w") as f:
            json.dump(alphabet, f)
        dist.barrier()
    return torch.tensor([[alphabet.index(c) for c in q] for q in queries]), len(alphabet)


def main():
    local_rank = int(os.environ["LOCAL_RANK"])
    dist.init_process_group("gloo", timeout=timedelta(seconds=10))
    logger.warning("Process rank: %s, device: cpu, distributed training: True", local_rank)
    ids, n = load_and_cache_queries(local_rank)
    model = nn.parallel.DistributedDataParallel(Completer(n))
    opt = torch.optim.Adam(model.parameters())
    logger.info("***** Running training *****")
    for step, batch in enumerate(ids[local_rank :: dist.get_world_size()].split(16)):
        loss = nn.functional.cross_entropy(model(batch[:, :-1]).transpose(1, 2), batch[:, 1:])
        opt.zero_grad()
        loss.backward()
        opt.step()
        logger.info("step %d ppl %.2f", step, loss.exp().item())
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
