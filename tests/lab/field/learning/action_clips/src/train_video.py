import queue
import threading
import time

import torch
import torch.distributed as dist
from torch import nn


class Prefetcher:
    def __init__(self, videos):
        self.videos = videos
        self.ready = queue.Queue(maxsize=4)
        threading.Thread(target=self._decode, daemon=True).start()

    def _decode(self):
        for video in self.videos:
            if video["frames"] < 8:
                return
            self.ready.put((torch.randn(2, 3, 8, 8, 8), torch.full((2,), video["label"])))

    def __iter__(self):
        for _ in self.videos:
            yield self.ready.get()


def main():
    dist.init_process_group("gloo")
    rank, world = dist.get_rank(), dist.get_world_size()
    index = [{"frames": (i * 37 + 90) % 401, "label": i % 6} for i in range(180, 720, 3)]
    net = nn.Sequential(nn.Conv3d(3, 4, 3), nn.ReLU(), nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(4, 6))
    model = nn.parallel.DistributedDataParallel(net)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    videos = index[rank::world]
    for step, (clip, label) in enumerate(Prefetcher(videos), 1):
        loss = nn.functional.cross_entropy(model(clip), label)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 2 == 0:
            print(f"{time.strftime('%H:%M:%S')} rank {rank} step {step}/{len(videos)} loss {loss:.3f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
