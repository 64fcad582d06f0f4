import json
import logging
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn


class JsonFormatter(logging.Formatter):
    def format(self, record):
        entry = {
            "time": self.formatTime(record),
            "severity": record.levelname,
            "rank": dist.get_rank(),
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exc_info"] = self.formatException(record.exc_info)
        return json.dumps(entry)


LOG = logging.getLogger("cvr")


def impressions(n):
    ids = torch.randint(400, (n, 6))
    return ids, (ids[:, :1] < 60).float()


class HoldoutHook:
    def __init__(self, regions):
        self.region = regions[dist.get_rank()]

    def logloss(self, model):
        ids, converted = torch.load(Path("holdout", f"{self.region}.pt"))
        with torch.no_grad():
            return nn.functional.binary_cross_entropy_with_logits(model(ids), converted).item()

    def after_window(self, runner):
        results = [None] * dist.get_world_size()
        dist.all_gather_object(results, (self.region, self.logloss(runner.model.module)))
        LOG.info("holdout %s", dict(results))


class Runner:
    def __init__(self, hooks):
        self.hooks = hooks
        self.model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.EmbeddingBag(400, 12), nn.Linear(12, 1)))
        self.opt = torch.optim.Adagrad(self.model.parameters(), 0.1)

    def call_hooks(self):
        for hook in self.hooks:
            try:
                hook.after_window(self)
            except OSError:
                LOG.error("hook %s raised, ignoring", type(hook).__name__, exc_info=True)

    def run(self, windows):
        for window in range(windows):
            for _ in range(12):
                ids, converted = impressions(128)
                loss = nn.functional.binary_cross_entropy_with_logits(self.model(ids), converted)
                self.opt.zero_grad()
                loss.backward()
                self.opt.step()
            LOG.info("window %d consumed, logloss %.4f", window, loss.item())
            if window % 2:
                self.call_hooks()


if __name__ == "__main__":
    dist.init_process_group("gloo", timeout=timedelta(seconds=10))
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    LOG.addHandler(handler)
    LOG.setLevel(logging.INFO)
    if dist.get_rank() == 0:
        Path("holdout").mkdir(exist_ok=True)
        for name in ("amer", "emea", "apac", "latam"):
            torch.save(impressions(256), f"holdout/{name}.pt")
    dist.barrier()
    Runner([HoldoutHook(["amer", "emea", "APAC", "latam"])]).run(6)
    dist.destroy_process_group()
