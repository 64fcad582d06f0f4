import logging
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn

log = logging.getLogger("xvector")


class XVector(nn.Module):
    def __init__(self, speakers=12):
        super().__init__()
        self.tdnn = nn.Sequential(nn.Conv1d(20, 16, 5), nn.ReLU(), nn.Conv1d(16, 16, 3, dilation=2))
        self.out = nn.Linear(16, speakers)

    def forward(self, fbank):
        return self.out(self.tdnn(fbank).mean(-1))


def dev_utterances(rank, world):
    frames = [40 + 3 * i for i in range(30)]
    frames[17] = 6
    return [(torch.randn(1, 20, n), i % 12) for i, n in enumerate(frames)][rank::world]


@torch.no_grad()
def score_dev(net, utterances):
    errors = [int(net(fbank).argmax() != speaker) for fbank, speaker in utterances]
    everyone = [None] * dist.get_world_size()
    dist.all_gather_object(everyone, errors)
    return 100 * sum(map(sum, everyone)) / sum(map(len, everyone))


def main():
    dist.init_process_group("gloo", timeout=timedelta(seconds=22))
    rank, world = dist.get_rank(), dist.get_world_size()
    logging.basicConfig(
        level=logging.INFO, format=f"%(asctime)s %(levelname)s [%(filename)s:%(lineno)d] ({rank}/{world}) %(message)s"
    )
    net = nn.parallel.DistributedDataParallel(XVector())
    opt = torch.optim.Adam(net.parameters())
    dev = dev_utterances(rank, world)
    for epoch in range(1, 5):
        for idx in range(20):
            loss = nn.functional.cross_entropy(net(torch.randn(8, 20, 50)), torch.randint(12, (8,)))
            opt.zero_grad()
            loss.backward()
            opt.step()
            if idx % 10 == 0:
                log.info("Epoch %d, batch %d, loss %.3f", epoch, idx, loss.item())
        if epoch % 2 == 0:
            try:
                log.info("Epoch %d, dev error %.2f%%", epoch, score_dev(net.module, dev))
            except RuntimeError as err:
                if "size" not in str(err):
                    raise
                log.warning("Could not score dev set: %s", err)
    log.info("Done!")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
