import datetime

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
import torch.nn as nn
from tqdm import tqdm


def fake_photos(n):
    x = torch.randn(n, 3, 16, 16)
    return x, x.mean((2, 3)).argmax(1)


def check_accuracy(net, x, y):
    with torch.no_grad():
        hits = (net(x).argmax(1) == y).float().mean()
    dist.all_reduce(hits)
    return 100 * hits.item() / dist.get_world_size()


def worker(gpu, ngpus):
    dist.init_process_group("gloo", rank=gpu, world_size=ngpus, timeout=datetime.timedelta(seconds=12))
    torch.manual_seed(gpu)
    (xs, ys), held = fake_photos(384), fake_photos(96)
    net = nn.Sequential(nn.Conv2d(3, 16, 3), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 3))
    net = nn.parallel.DistributedDataParallel(net)
    opt = torch.optim.Adam(net.parameters(), 0.01)
    best = 60.0
    for e in range(15):
        for i in tqdm(range(0, len(xs), 32), desc=f"Epoch {e + 1}/15", ncols=80, disable=gpu > 0):
            opt.zero_grad()
            nn.functional.cross_entropy(net(xs[i : i + 32]), ys[i : i + 32]).backward()
            opt.step()
        acc = check_accuracy(net.module, *held)
        if gpu == 0:
            print(f"val acc {acc:.1f}%", flush=True)
            if acc > best:
                print(f"improved from {best:.1f}, saving..", flush=True)
                best = acc
                torch.save(net.module.state_dict(), "best.pth")
                dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    mp.spawn(worker, args=(2,), nprocs=2, join=True)
