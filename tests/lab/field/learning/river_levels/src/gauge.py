import json
import sys
from datetime import datetime, timedelta

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

BASINS = ("wye", "severn", "trent", "tweed")


def note(rank, **kv):
    sys.stderr.write(json.dumps({"time": datetime.now().isoformat(), "rank": rank, **kv}) + "\n")


def peak_error(forecast, level):
    flood = level > 2.0
    return (forecast[flood] - level[flood]).abs().max()


def hindcast(model, basin):
    rain = torch.rand(90, 14)
    level = rain.mean(1) * (2 if basin == "trent" else 5)
    with torch.no_grad():
        worst = peak_error(model(rain).flatten(), level)
    dist.all_reduce(worst, dist.ReduceOp.MAX)
    return worst.item()


def calibrate(rank):
    dist.init_process_group("gloo", rank=rank, world_size=len(BASINS), timeout=timedelta(seconds=20))
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(14, 1))
    opt = torch.optim.Adam(model.parameters(), 0.02)
    for step in range(1, 121):
        rain = torch.rand(32, 14)
        mse = (model(rain).flatten() - 5 * rain.mean(1)).square().mean()
        opt.zero_grad()
        mse.backward()
        opt.step()
        if step % 20 == 0:
            note(rank, step=step, mse=round(mse.item(), 4))
        if step % 60 == 0:
            note(rank, step=step, peak_error=hindcast(model, BASINS[rank]))


if __name__ == "__main__":
    mp.spawn(calibrate, nprocs=len(BASINS))
