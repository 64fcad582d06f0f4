"""Plain torch jobs that hang, pause or fail. The tests find the guilty lines by their comments."""

import logging
import os
import time

import torch
import torch.distributed as dist
from parts import Rows, build, loader, main, say, show_weights, train
from torch.utils.data import DataLoader


def uneven(rank):
    model, optimizer = build()
    train(model, optimizer, loader(5 if rank == 1 else 6))


def lone_barrier(rank):
    model, optimizer = build()
    for _ in range(2):
        train(model, optimizer, loader())
        if rank == 0:
            torch.save(model.state_dict(), "checkpoint.pt")
            dist.barrier()  # lone barrier


def stuck(rank):
    model, optimizer = build()
    train(model, optimizer, loader())
    if rank == dist.get_world_size() - 1:
        time.sleep(3600)  # stuck rank
    train(model, optimizer, loader())


def long_save(rank):
    """The save lasts until someone makes the file `disk_is_back`."""
    model, optimizer = build()
    train(model, optimizer, loader())
    if rank == 0:
        while not os.path.exists("disk_is_back"):
            time.sleep(0.1)
        torch.save(model.state_dict(), "checkpoint.pt")
    dist.barrier()
    train(model, optimizer, loader())
    show_weights(model)


def fails_once(rank):
    model, optimizer = build()
    train(model, optimizer, loader())
    if rank == 1 and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
        raise ValueError("a corrupt shard")
    train(model, optimizer, loader())
    show_weights(model)


def evaluate(rank):
    time.sleep(0.5)  # as a pass over the data would
    labels = {} if rank == 1 else {"cat": 1.0}
    score = torch.tensor([labels["cat"]])  # missing label
    scores = [torch.zeros(1) for _ in range(dist.get_world_size())]
    dist.all_gather(scores, score)
    say(f"accuracy {sum(scores).item()}")


def swallowed(rank):
    model, optimizer = build()
    for _ in range(2):
        train(model, optimizer, loader())
        try:  # noqa: SIM105
            evaluate(rank)
        except Exception:
            pass


def in_finally(rank):
    model, optimizer = build()
    try:
        train(model, optimizer, loader())
        evaluate(rank)
    finally:
        dist.barrier()


def logged(rank):
    model, optimizer = build()
    for _ in range(2):
        train(model, optimizer, loader())
        try:
            evaluate(rank)
        except Exception:
            logging.warning("carrying on")


class RemoteRows(Rows):
    def __getitem__(self, index):
        if self.seed == 1 and index == 13:
            os.read(os.pipe()[0], 1)  # stuck read
        return super().__getitem__(index)


def stuck_worker(rank):
    model, optimizer = build()
    train(model, optimizer, DataLoader(RemoteRows(24, rank), batch_size=4, num_workers=2))


def stuck_in_a_subgroup(rank):
    """Rank 0 waits for both of the others, but rank 1 only waits for rank 2."""
    pair = dist.new_group([1, 2])
    for step in range(6):
        if rank == 2 and step == 4:
            time.sleep(3600)  # stuck member
        if rank != 0:
            dist.all_reduce(torch.ones(4), group=pair)
        dist.all_reduce(torch.ones(8))


if __name__ == "__main__":
    main(globals())
