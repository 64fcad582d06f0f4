from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn

CONF_THRESHOLD = 0.5


def make_tiles(n):
    anchors = torch.randn(n, 50, 12)
    return anchors, (anchors[..., 0] > 1.0).float()


def train_one_epoch(detector, optimizer):
    for _ in range(20):
        anchors, objectness = make_tiles(4)
        loss = nn.functional.binary_cross_entropy_with_logits(detector(anchors)[..., 0], objectness)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return loss.item()


@torch.no_grad()
def collect_detections(detector):
    anchors, objectness = make_tiles(12)
    scores = detector(anchors)[..., 0].sigmoid()
    keep = scores > CONF_THRESHOLD
    local = torch.stack([scores[keep], objectness[keep]], dim=1)
    everyone = [torch.empty_like(local) for _ in range(dist.get_world_size())]
    dist.all_gather(everyone, local)
    return torch.cat(everyone)


def main():
    dist.init_process_group("gloo", timeout=timedelta(seconds=25))
    rank = dist.get_rank()
    print(f"| distributed init (rank {rank}): env://", flush=True)
    torch.manual_seed(42 + rank)
    detector = nn.parallel.DistributedDataParallel(nn.Linear(12, 1))
    optimizer = torch.optim.SGD(detector.parameters(), lr=0.5)
    for epoch in range(4):
        loss = train_one_epoch(detector, optimizer)
        if rank == 0:
            print(f"Epoch {epoch}  loss_objectness: {loss:.4f}", flush=True)
    if rank == 0:
        print("Running inference on the test tiles", flush=True)
    detections = collect_detections(detector.module)
    if rank == 0:
        print(f"precision {detections[:, 1].mean():.3f} over {len(detections)} boxes")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
