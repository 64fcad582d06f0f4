import logging
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn


class Fusion(nn.Module):
    def __init__(self):
        super().__init__()
        self.video = nn.Linear(48, 24)
        self.audio = nn.Linear(16, 24)
        self.head = nn.Linear(24, 7)

    def forward(self, clip):
        h = self.video(clip["frames"])
        if "sound" in clip:
            h = h + self.audio(clip["sound"])
        return self.head(h.relu())


def clips(rank, world):
    for n in range(rank, 240, world):
        clip = {"frames": torch.randn(4, 48), "label": torch.randint(7, (4,))}
        if n % 140 != 100:
            clip["sound"] = torch.randn(4, 16)
        yield clip


def pretrain():
    dist.init_process_group("gloo", timeout=timedelta(seconds=25))
    rank = dist.get_rank()
    logging.basicConfig(
        level="INFO" if rank == 0 else "WARNING", format="[%(asctime)s] %(message)s", datefmt="%m/%d %H:%M:%S"
    )
    model = nn.parallel.DistributedDataParallel(Fusion())
    optimizer = torch.optim.AdamW(model.parameters())
    for it, clip in enumerate(clips(rank, dist.get_world_size())):
        loss = nn.functional.cross_entropy(model(clip), clip["label"])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if it % 10 == 0:
            logging.info("iter: %d  total_loss: %.3f", it, loss.item())
    dist.destroy_process_group()


if __name__ == "__main__":
    pretrain()
