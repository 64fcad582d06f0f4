import logging
import random
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn

ACTORS = 3


def play_games(n, rng):
    boards, outcomes = [], []
    for _ in range(n):
        plies = rng.randint(30, 140)
        boards.append(torch.randint(2, (plies, 96)).float())
        outcomes.append(torch.full((plies, 1), rng.choice([-1.0, 0.0, 1.0])))
    return torch.cat(boards), torch.cat(outcomes)


def learn(net, sgd, boards, outcomes):
    for idx in torch.randperm(len(boards)).split(64):
        sgd.zero_grad()
        err = nn.functional.mse_loss(net(boards[idx]), outcomes[idx])
        err.backward()
        sgd.step()
    return err.item()


def share_openings(rng):
    book = [rng.sample(range(500), 8)]
    dist.broadcast_object_list(book, src=0)
    return book[0]


def actor(index):
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(processName)s: %(message)s", datefmt="%H:%M:%S")
    dist.init_process_group("gloo", rank=index, world_size=ACTORS, timeout=timedelta(seconds=12))
    rng = random.Random(100 + index)
    net = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(96, 64), nn.ReLU(), nn.Linear(64, 1), nn.Tanh()))
    sgd = torch.optim.SGD(net.parameters(), 0.02, momentum=0.9)
    for generation in range(5):
        book = share_openings(rng)
        boards, outcomes = play_games(len(book), rng)
        logging.info("generation %d: %d games, %d positions", generation, len(book), len(boards))
        logging.info("generation %d: value error %.3f", generation, learn(net, sgd, boards, outcomes))
    dist.destroy_process_group()


if __name__ == "__main__":
    mp.spawn(actor, nprocs=ACTORS)
