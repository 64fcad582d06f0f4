import contextlib
import logging
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn


def auroc(scores, labels):
    pos, neg = scores[labels == 1].tolist(), scores[labels == 0].tolist()
    return sum(p > n for p in pos for n in neg) / (len(pos) * len(neg))


def check_patients(net, beats, labels):
    with torch.no_grad():
        auc = torch.tensor(auroc(net(beats).squeeze(1), labels))
    dist.all_reduce(auc)
    return auc.item() / dist.get_world_size()


def worker(rank, size):
    dist.init_process_group("gloo", rank=rank, world_size=size, timeout=timedelta(seconds=25))
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(processName)s %(message)s")
    net = nn.Sequential(nn.Conv1d(1, 4, 7), nn.ReLU(), nn.AdaptiveMaxPool1d(4), nn.Flatten(), nn.Linear(16, 1))
    ddp = nn.parallel.DistributedDataParallel(net)
    opt = torch.optim.Adam(ddp.parameters())
    test_labels = (torch.arange(90) >= 20) & (torch.arange(90) < 50)
    test_beats, test_labels = torch.randn(30, 1, 64), test_labels.chunk(size)[rank]
    for ep in range(5):
        for _ in range(18):
            beats = torch.randn(16, 1, 64)
            bce = nn.functional.binary_cross_entropy_with_logits(ddp(beats), (beats.amax(2) > 2.3).float())
            opt.zero_grad()
            bce.backward()
            opt.step()
        logging.info("ep %d bce %.4f", ep, bce.item())
        with contextlib.suppress(ZeroDivisionError):
            logging.info("ep %d auc %.3f", ep, check_patients(net, test_beats, test_labels))
        dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    mp.spawn(worker, args=(3,), nprocs=3)
