"""One batch on rank 2 skips a layer, so its parameters get no gradient."""

from common import batches, build, finish, start, train_epoch
from torch import nn


class Gated(nn.Module):
    def __init__(self, skip_at):
        super().__init__()
        self.extra, self.head = nn.Linear(64, 64), nn.Linear(64, 8)
        self.calls, self.skip_at = 0, skip_at

    def forward(self, inputs):
        self.calls += 1
        return self.head(inputs if self.calls == self.skip_at else self.extra(inputs))


rank = start()
model, optimizer = build(Gated(skip_at=4 if rank == 2 else None))
train_epoch(model, optimizer, batches(8), 0)
finish()
