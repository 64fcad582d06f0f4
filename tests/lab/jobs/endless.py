"""No fault, and no end: a running job to take snapshots of. Its loader has worker processes."""

import itertools

import torch
from common import DEVICE, build, log, start, train_step

start()
model, optimizer = build()
data = torch.utils.data.TensorDataset(torch.randn(4096, 64), torch.randint(8, (4096,)))
loader = torch.utils.data.DataLoader(data, batch_size=16, num_workers=1, persistent_workers=True)
for epoch in itertools.count():
    for step, batch in enumerate(loader):
        loss = train_step(model, optimizer, [tensor.to(DEVICE) for tensor in batch])
        if step % 50 == 0:
            log.info("epoch %d step %d loss %.3f", epoch, step, loss)
