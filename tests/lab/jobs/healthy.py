"""No fault."""

import torch.distributed as dist
from common import batches, build, count_correct, finish, log, start, train_epoch

start()
model, optimizer = build()
for epoch in range(2):
    train_epoch(model, optimizer, batches(4), epoch)
    correct = count_correct(model.module, batches(2))
    dist.all_reduce(correct)
    log.info("epoch %d accuracy %.3f", epoch, correct.item() / 128)
finish()
