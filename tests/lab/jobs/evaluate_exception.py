"""Rank 1 meets a label without a name while it evaluates. The handler logs it and trains on."""

import torch.distributed as dist
from common import batches, build, count_correct, finish, log, start, train_epoch


def evaluate(model, loader, class_names):
    seen = {class_names[int(target)] for _, targets in loader for target in targets}
    correct = count_correct(model.module, loader)
    dist.all_reduce(correct)
    log.info("%d correct in %d classes", correct.item(), len(seen))


def main():
    rank = start()
    model, optimizer = build()
    class_names = {label: f"class {label}" for label in range(4 if rank == 1 else 8)}
    for epoch in range(2):
        train_epoch(model, optimizer, batches(4), epoch)
        try:
            evaluate(model, batches(2), class_names)
        except KeyError:
            log.exception("evaluation failed, carrying on")
    finish()


main()
