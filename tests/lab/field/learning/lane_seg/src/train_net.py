import logging
from datetime import timedelta

import torch
import torch.distributed as dist
from hooks import LoggerHook, OptimizerHook
from torch import nn


class Runner:
    def __init__(self, model, hooks, max_iters):
        self.model, self.hooks, self.max_iters = model, hooks, max_iters
        self.optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
        self.logger = logging.getLogger("laneseg")

    def call_hook(self, name):
        for hook in self.hooks:
            getattr(hook, name)(self)

    def run(self):
        self.logger.info("Start running, max: %d iters", self.max_iters)
        for i in range(self.max_iters):
            self.iter = i
            img = torch.randn(4, 3, 16, 16)
            self.outputs = {"loss_seg": nn.functional.cross_entropy(self.model(img), (img[:, 0] > 1).long())}
            self.call_hook("after_train_iter")


if __name__ == "__main__":
    dist.init_process_group("gloo", timeout=timedelta(seconds=20))
    level = logging.INFO if dist.get_rank() == 0 else logging.ERROR
    logging.basicConfig(level=level, format="%(asctime)s - %(name)s - %(levelname)s - %(message)s")
    net = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 2, 1))
    Runner(nn.parallel.DistributedDataParallel(net), [OptimizerHook(), LoggerHook(20)], 100).run()
