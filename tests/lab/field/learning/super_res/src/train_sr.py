import logging

import comm
import torch
import torch.distributed as dist
from torch import nn


def train_pipeline():
    dist.init_process_group("gloo")
    logging.basicConfig(
        level=logging.INFO if comm.is_main() else logging.ERROR, format="%(asctime)s %(levelname)s: %(message)s"
    )
    net_g = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.PReLU(), nn.Conv2d(16, 12, 1), nn.PixelShuffle(2))
    net_g = nn.parallel.DistributedDataParallel(net_g)
    optimizer_g = torch.optim.Adam(net_g.parameters(), 2e-4)
    current_iter = 0
    for epoch in range(6):
        for _ in range(30):
            current_iter += 1
            gt = torch.rand(4, 3, 16, 16)
            l_pix = nn.functional.l1_loss(net_g(nn.functional.avg_pool2d(gt, 2)), gt)
            optimizer_g.zero_grad()
            l_pix.backward()
            optimizer_g.step()
            l_pix = comm.average(l_pix)
            if current_iter % 10 == 0:
                logging.info(f"[epoch:{epoch:3d}, iter:{current_iter:8,d}] l_pix: {l_pix:.4e}")
        if epoch % 2 == 1 and comm.is_main():
            comm.make_dir(f"experiments/epoch_{epoch}")
            torch.save(net_g.module.state_dict(), f"experiments/epoch_{epoch}/net_g.pth")
    logging.info("End of training.")
    dist.destroy_process_group()


if __name__ == "__main__":
    train_pipeline()
