import datetime
import random

import torch
import torch.distributed as td
import torch.multiprocessing as mp
from torch import nn
from tqdm import tqdm

NGPU = 4
MAX_FRAMES = 900


def frame_batches(lengths):
    batch = []
    for n in sorted(lengths):
        if batch and n * (len(batch) + 1) > MAX_FRAMES:
            yield batch
            batch = []
        batch.append(n)
    yield batch


def proc(gpu):
    td.init_process_group("gloo", rank=gpu, world_size=NGPU, timeout=datetime.timedelta(seconds=20))
    corpus_rng = random.Random(5)
    utts = [corpus_rng.randint(30, 400) for _ in range(480)]
    am = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(13, 32), nn.Tanh(), nn.Linear(32, 40)))
    adam = torch.optim.Adam(am.parameters())
    for ep in (1, 2):
        random.Random(ep).shuffle(utts)
        buckets = list(frame_batches(utts[gpu::NGPU]))
        bar = tqdm(buckets, desc=f"gpu{gpu} ep{ep}", position=gpu, ncols=90)
        for lens in bar:
            mfcc = torch.randn(len(lens), max(lens), 13)
            ce = nn.functional.cross_entropy(am(mfcc).flatten(0, 1), mfcc[..., :5].argmax(-1).flatten())
            adam.zero_grad()
            ce.backward()
            adam.step()
            bar.set_postfix(ce=ce.item(), refresh=False)
    if gpu == 0:
        torch.save(am.module.state_dict(), "am.pt")
    td.destroy_process_group()


if __name__ == "__main__":
    mp.spawn(proc, nprocs=NGPU)
