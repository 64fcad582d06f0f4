import logging
import time
from datetime import timedelta

import torch
import torch.distributed as dist

logging.basicConfig(level=logging.INFO, format="%(asctime)s - det - %(levelname)s - %(message)s")


class FlightFrames(torch.utils.data.Dataset):
    """Frames on tiered storage, where an archived flight has to be recalled first."""

    def __len__(self):
        return 720

    def __getitem__(self, index):
        if index == 412:
            time.sleep(25)
        return torch.rand(3, 16, 16), torch.rand(4)


def train_detector():
    dist.init_process_group("gloo", timeout=timedelta(seconds=12))
    frames = FlightFrames()
    feed = torch.utils.data.DataLoader(frames, 4, sampler=torch.utils.data.DistributedSampler(frames, shuffle=False))
    head = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 4, 4), torch.nn.Flatten(), torch.nn.Linear(64, 4))
    head = torch.nn.parallel.DistributedDataParallel(head)
    optimizer = torch.optim.SGD(head.parameters(), 0.01)
    tick = time.time()
    for i, (frame, box) in enumerate(feed, 1):
        data_time = time.time() - tick
        loss_bbox = torch.nn.functional.smooth_l1_loss(head(frame), box)
        optimizer.zero_grad()
        loss_bbox.backward()
        optimizer.step()
        if i % 5 == 0:
            logging.info(
                f"Iter [{i}/{len(feed)}] time: {time.time() - tick:.3f}, data_time: {data_time:.3f}, loss_bbox: {loss_bbox:.4f}"
            )
        tick = time.time()


train_detector()
