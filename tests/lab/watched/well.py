"""Plain torch jobs with nothing wrong."""

import logging
import os
import time

import torch
import torch.distributed as dist
from parts import Rows, build, loader, main, network, pause, say, show_weights, train
from torch.utils.data import DataLoader


def two_epochs(rank):
    model, optimizer = build()
    train(model, optimizer, loader())
    pause()
    train(model, optimizer, loader())
    show_weights(model)


def subgroups(rank):
    """Rank 2 is long idle while the other two work together."""
    pair = dist.new_group([0, 1])
    model, optimizer = build()
    train(model, optimizer, loader())
    if rank == 2:
        pause()
    else:
        for _ in range(20):
            dist.all_reduce(torch.ones(4), group=pair)
            time.sleep(float(os.environ["LAB_PAUSE"]) / 20)
    train(model, optimizer, loader())
    show_weights(model)


def pipeline(rank):
    """For longer than a stall, there are only sends and receives."""
    stage, activations = network(), torch.zeros(4, 4)
    dist.barrier()
    for inputs, _ in loader(20):
        if rank == 0:
            time.sleep(float(os.environ["LAB_PAUSE"]) / 20)
            dist.send(stage(inputs).detach(), 1)
        else:
            dist.recv(activations, 0)
    show_weights(stage)


class ColdRows(Rows):
    def __getitem__(self, index):
        if index == 12:
            pause()
        return super().__getitem__(index)


def loader_workers(rank):
    """Every rank's worker is slow at the same batch."""
    model, optimizer = build()
    train(model, optimizer, DataLoader(ColdRows(24, rank), batch_size=4, num_workers=1))
    kept = loader(num_workers=2, persistent_workers=True)
    for _ in range(2):
        train(model, optimizer, kept)
    show_weights(model)


def caught_errors(rank):
    model, optimizer = build()
    for epoch in range(3):
        train(model, optimizer, loader())
        if rank == 1:
            try:
                os.remove(f"old_checkpoint_{epoch}.pt")
            except FileNotFoundError:
                logging.exception("nothing to clear away")
            try:
                int("best")
            except ValueError as error:
                say(f"no best epoch yet: {error}")
    pause()
    show_weights(model)


def compiled(rank):
    model, optimizer = build()
    train(torch.compile(model, backend="eager"), optimizer, loader())
    show_weights(model)


def overlapped(rank):
    """Rank 0 starts its part of a sum early, and is busy while that is pending."""
    model, optimizer = build()
    train(model, optimizer, loader())
    total = torch.ones(4)
    if rank == 1:
        pause()
    work = dist.all_reduce(total, async_op=True)
    until = time.monotonic() + float(os.environ["LAB_PAUSE"])
    while rank == 0 and time.monotonic() < until:
        model.module(torch.ones(64, 8))
    work.wait()
    show_weights(model)


def joined(rank):
    """Uneven data, handled as torch means it to be."""
    model, optimizer = build()
    with model.join():
        train(model, optimizer, loader(4 + 3 * rank))
    show_weights(model)


def last_save(rank):
    """Rank 0 saves at length after the others have gone."""
    model, optimizer = build()
    train(model, optimizer, loader())
    show_weights(model)
    dist.barrier()
    if rank == 0:
        pause()
        torch.save(model.state_dict(), "final.pt")
    dist.destroy_process_group()
    raise SystemExit


if __name__ == "__main__":
    main(globals())
