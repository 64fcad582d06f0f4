from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.elastic.multiprocessing.errors import record


def compute_depth_errors(pred, gt):
    valid = gt > 0
    ratio = torch.max(pred[valid] / gt[valid], gt[valid] / pred[valid])
    return torch.stack([(ratio < 1.25).float().mean(), ratio.max()])


class Trainer:
    def __init__(self, gpu_id):
        self.gpu_id = gpu_id
        net = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.ELU(), nn.Conv2d(8, 1, 1), nn.Softplus())
        self.model = nn.parallel.DistributedDataParallel(net)
        self.optimizer = torch.optim.Adam(self.model.parameters(), 1e-3)
        returns = [0.3, 0.2, 0.4, 0.3, 0.1, 0.0, 0.2, 0.3]
        scans = [(torch.rand(1, 3, 16, 16), 5.0 * (torch.rand(1, 1, 16, 16) < p)) for p in returns]
        self.holdout = scans[gpu_id :: dist.get_world_size()]

    def _run_batch(self, source):
        self.optimizer.zero_grad()
        nn.functional.l1_loss(self.model(source), source.sum(1, keepdim=True)).backward()
        self.optimizer.step()

    def _run_epoch(self, epoch):
        print(f"[GPU{self.gpu_id}] Epoch {epoch} | Batchsize: 4 | Steps: 16")
        for _ in range(16):
            self._run_batch(torch.rand(4, 3, 16, 16))

    @torch.no_grad()
    def val(self):
        errors = torch.stack([compute_depth_errors(self.model(x), gt) for x, gt in self.holdout]).mean(0)
        dist.all_reduce(errors)
        if self.gpu_id == 0:
            print(f"a1 {errors[0] / dist.get_world_size():.3f}")

    def train(self, max_epochs):
        for epoch in range(max_epochs):
            self._run_epoch(epoch)
            if epoch % 3 == 2:
                self.val()


@record
def main():
    dist.init_process_group("gloo", timeout=timedelta(seconds=25))
    Trainer(dist.get_rank()).train(9)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
