import logging
import time
from pathlib import Path

import numpy as np
import torch

log = logging.getLogger("archive")


def stage(root, days):
    Path(root).mkdir(exist_ok=True)
    for day in days:
        np.save(f"{root}/sst_{day:03d}.npy", np.random.rand(1, 16, 16).astype("float32"))


class DailySST(torch.utils.data.Dataset):
    def __init__(self, root, days):
        self.paths = [f"{root}/sst_{day:03d}.npy" for day in days]

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        while True:
            try:
                return torch.from_numpy(np.load(self.paths[index]))
            except OSError:
                log.warning("%s is not readable, trying again in 15 s", self.paths[index])
                time.sleep(15)
