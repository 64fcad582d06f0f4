import logging
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn

log = logging.getLogger("recon")


class KSpaceVolumes(torch.utils.data.Dataset):
    def __len__(self):
        return 180

    def coil_maps(self, index):
        if index == 112:
            log.info("no cached sensitivity maps for volume %d, estimating them", index)
            time.sleep(60)  # stands in for the calibration
        return torch.ones(1, 24, 24)

    def __getitem__(self, index):
        image = torch.rand(1, 24, 24) * self.coil_maps(index)
        kspace = torch.fft.fft2(image) * (torch.arange(24) % 2 == 0)
        return torch.fft.ifft2(kspace).abs(), image


def main():
    dist.init_process_group("gloo", timeout=timedelta(seconds=10))
    logging.basicConfig(level=logging.INFO, format=f"%(asctime)s | r{dist.get_rank()} | %(message)s")
    data = KSpaceVolumes()
    loader = torch.utils.data.DataLoader(
        data, batch_size=2, sampler=torch.utils.data.DistributedSampler(data, shuffle=False)
    )
    model = nn.parallel.DistributedDataParallel(
        nn.Sequential(nn.Conv2d(1, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 1, 3, padding=1))
    )
    optimizer = torch.optim.Adam(model.parameters())
    for epoch in range(2):
        for it, (aliased, image) in enumerate(loader):
            loss = nn.functional.l1_loss(model(aliased), image)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if it % 4 == 0:
                log.info("Epoch = [%3d/%3d] Iter = [%4d/%4d] Loss = %.4g", epoch, 2, it, len(loader), loss.item())
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
