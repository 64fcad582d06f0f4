"""Rank 1 falls asleep while it loads a batch."""

import time

import torch
from common import batches, build, finish, start, train_epoch


class Shard(torch.utils.data.Dataset):
    def __init__(self, stalls):
        self.items, self.stalls = batches(8), stalls

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        if self.stalls and index == 5:
            time.sleep(3600)
        return self.items[index]


rank = start()
model, optimizer = build()
train_epoch(model, optimizer, torch.utils.data.DataLoader(Shard(stalls=rank == 1), batch_size=None), 0)
finish()
