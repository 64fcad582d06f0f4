import logging
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn

logger = logging.getLogger("nmt")


class Seq2Seq(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.rnn, self.proj = nn.Embedding(200, 32), nn.GRU(32, 32, batch_first=True), nn.Linear(32, 200)

    def forward(self, tokens):
        return self.proj(self.rnn(self.embed(tokens))[0])


@torch.no_grad()
def translate(model, source, max_len=60):
    for _ in range(max_len):
        source = torch.cat([source, model(source)[:, -1:].argmax(-1)], dim=1)
    return source[0, -max_len:].tolist()


def distributed_main(device_id, world):
    dist.init_process_group("gloo", rank=device_id, world_size=world, timeout=timedelta(seconds=22))
    logging.basicConfig(
        level=logging.INFO if device_id == 0 else logging.WARNING,
        format="%(asctime)s | %(levelname)s | %(name)s | %(message)s",
    )
    model = nn.parallel.DistributedDataParallel(Seq2Seq())
    optimizer = torch.optim.Adam(model.parameters())
    newstest = torch.randint(200, (3003, 1, 20))
    for epoch in range(1, 4):
        for update in range(1, 31):
            tokens = torch.randint(200, (8, 21))
            loss = nn.functional.cross_entropy(model(tokens[:, :-1]).transpose(1, 2), tokens[:, 1:])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if update % 10 == 0:
                logger.info("epoch %03d: %d / 30 loss=%.3f, ppl=%.2f", epoch, update, loss.item(), loss.exp().item())
        if device_id == 0:
            logger.info("decoding %d sentences", len(newstest))
            hypotheses = [translate(model.module, source) for source in newstest]
            logger.info("distinct hypotheses: %d", len(set(map(tuple, hypotheses))))
        dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    mp.spawn(distributed_main, args=(2,), nprocs=2)
