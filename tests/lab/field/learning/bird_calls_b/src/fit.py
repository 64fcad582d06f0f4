import logging
from datetime import timedelta

import torch
import torch.distributed as dist
from scoring import per_family_recall
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

logger = logging.getLogger(__name__)


def recordings(counts):
    species = torch.repeat_interleave(torch.arange(len(counts)), torch.tensor(counts))
    return TensorDataset(torch.eye(8, 48)[species] * 3 + torch.randn(len(species), 48), species)


def fit():
    dist.init_process_group("gloo", timeout=timedelta(seconds=25))
    level = logging.INFO if dist.get_rank() == 0 else logging.WARNING
    logging.basicConfig(level=level, format="[%(asctime)s] %(message)s", datefmt="%m/%d %H:%M:%S")
    torch.manual_seed(5)
    train, dev = recordings([90, 80, 70, 60, 60, 50, 30, 4]), recordings([20, 18, 15, 14, 12, 12, 7, 1])
    sampler = DistributedSampler(train)
    train_batches = DataLoader(train, 16, sampler=sampler)
    dev_batches = DataLoader(dev, 16, sampler=DistributedSampler(dev, shuffle=False))
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(48, 8))
    sgd = torch.optim.SGD(model.parameters(), lr=0.2)
    for n in range(1, 7):
        sampler.set_epoch(n)
        for spec, species in train_batches:
            sgd.zero_grad()
            nll = torch.nn.functional.cross_entropy(model(spec), species)
            nll.backward()
            sgd.step()
        logger.info("pass %d/6  nll=%.3f", n, nll.item())
        if n % 2 == 0:
            logger.info("recall: %s", per_family_recall(model.module, dev_batches))
    dist.destroy_process_group()


if __name__ == "__main__":
    fit()
