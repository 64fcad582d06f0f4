"""Rank 2 decides alone that it is done, and leaves cleanly."""

import sys

from common import batches, build, finish, log, start, train_epoch

rank = start()
model, optimizer = build()
for epoch in range(3):
    train_epoch(model, optimizer, batches(4), epoch)
    if rank == 2:
        log.info("target reached, exiting")
        sys.exit(0)
finish()
