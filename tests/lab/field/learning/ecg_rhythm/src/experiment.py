import logging
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
import torch.nn as nn

LOG = logging.getLogger("ecg")
STRIP_LENGTHS = [128] * 55 + [97] + [128] * 16


def strip(length):
    label = torch.randint(3, ())
    return torch.sin(torch.arange(length) * (0.2 + 0.2 * label))[None] + 0.3 * torch.randn(1, length), label


def batch_of(lengths):
    signals, labels = zip(*map(strip, lengths), strict=True)
    return torch.stack(signals), torch.stack(labels)


def validate(net, lengths):
    net.eval()
    counts = torch.zeros(2)
    with torch.no_grad():
        for start in range(0, len(lengths), 8):
            x, y = batch_of(lengths[start : start + 8])
            counts += torch.tensor([(net(x).argmax(1) == y).sum(), len(y)])
    dist.all_reduce(counts)
    return counts[0] / counts[1]


def main_worker(gpu, ngpus):
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(processName)s %(levelname)-7s %(message)s")
    dist.init_process_group("gloo", rank=gpu, world_size=ngpus, timeout=timedelta(seconds=25))
    net = nn.Sequential(
        nn.Conv1d(1, 8, 9), nn.BatchNorm1d(8), nn.ReLU(), nn.AdaptiveMaxPool1d(1), nn.Flatten(), nn.Linear(8, 3)
    )
    model = nn.parallel.DistributedDataParallel(net)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for epoch in range(1, 5):
        model.train()
        for _ in range(16):
            x, y = batch_of([128] * 8)
            loss = nn.functional.cross_entropy(model(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        LOG.info("Epoch %d finished, loss %.4f", epoch, loss.item())
        try:
            LOG.info("Accuracy %.3f", validate(net, STRIP_LENGTHS[gpu::ngpus]))
        except Exception:
            LOG.exception("Could not score epoch %d", epoch)
    dist.destroy_process_group()


if __name__ == "__main__":
    mp.spawn(main_worker, nprocs=3, args=(3,))
