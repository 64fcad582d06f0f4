import logging
from datetime import timedelta

import torch
import torch.distributed as dist
from corpus import speech_commands
from torch import nn
from torch.utils.data import DataLoader

log = logging.getLogger("kws")


def run_epoch(epoch, net, loader, opt):
    for i, (mfcc, word) in enumerate(loader, 1):
        loss = nn.functional.cross_entropy(net(mfcc), word)
        opt.zero_grad()
        loss.backward()
        opt.step()
        mean_loss = loss.detach().clone()
        dist.all_reduce(mean_loss)
        if i % 5 == 0:
            log.info("epoch %d iter %d ce %.4f", epoch, i, mean_loss / dist.get_world_size())


def main():
    dist.init_process_group("gloo", timeout=timedelta(seconds=25))
    rank = dist.get_rank()
    logging.basicConfig(level=logging.INFO, format=f"%(asctime)s %(name)s[{rank}] %(levelname)s %(message)s")
    net = nn.Sequential(nn.Conv1d(13, 32, 5), nn.ReLU(), nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(32, 12))
    net = nn.parallel.DistributedDataParallel(net)
    opt = torch.optim.Adam(net.parameters(), 3e-3)
    loader = DataLoader(speech_commands(rank, dist.get_world_size()), batch_size=8, shuffle=True)
    log.info("parameters: %d", sum(p.numel() for p in net.parameters()))
    for epoch in range(1, 6):
        run_epoch(epoch, net, loader, opt)
        dist.barrier()
        if rank == 0:
            torch.save(net.module.state_dict(), f"kws_{epoch}.pt")
            log.info("wrote kws_%d.pt", epoch)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
