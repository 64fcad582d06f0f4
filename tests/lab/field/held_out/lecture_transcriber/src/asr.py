import datetime
import time

import torch
import torch.distributed as dist

max_frames = 900
n_epochs = 6
lr = 2e-3

dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=10))
rank, world = dist.get_rank(), dist.get_world_size()
torch.manual_seed(11)
utts = [torch.randn(int(n), 20) for n in torch.randint(40, 200, (480,))]


def print0(*a):
    if rank == 0:
        print(*a, flush=True)


def make_batches(ep):
    order = torch.randperm(len(utts), generator=torch.Generator().manual_seed(ep))[rank::world]
    batch, frames = [], 0
    for u in sorted((utts[i] for i in order), key=len):
        if frames + len(u) > max_frames:
            yield batch
            batch, frames = [], 0
        batch.append(u)
        frames += len(u)
    yield batch


def ctc(net, batch):
    x = torch.nn.utils.rnn.pad_sequence(batch)
    y = torch.randint(1, 29, (len(batch), 8))
    return torch.nn.functional.ctc_loss(net(x).log_softmax(-1), y, [len(u) for u in batch], [8] * len(batch))


@torch.no_grad()
def dev_loss():
    mine = ctc(model.module, utts[rank:32:world])
    everyone = [torch.zeros(()) for _ in range(world)]
    dist.all_gather(everyone, mine)
    return torch.stack(everyone).mean().item()


model = torch.nn.parallel.DistributedDataParallel(
    torch.nn.Sequential(torch.nn.Linear(20, 64), torch.nn.GELU(), torch.nn.Linear(64, 29))
)
opt = torch.optim.AdamW(model.parameters(), lr)
print0(f"{sum(p.numel() for p in model.parameters())} params, {len(utts)} utts, world {world}")
it = 0
for ep in range(n_epochs):
    for batch in make_batches(ep):
        t0 = time.time()
        loss = ctc(model, batch)
        loss.backward()
        opt.step()
        opt.zero_grad()
        it += 1
        if it % 4 == 0:
            print0(f"iter {it}: ctc {loss.item():.4f}, {(time.time() - t0) * 1000:.1f}ms")
    print0(f"== ep {ep} dev ctc {dev_loss():.4f}")
dist.destroy_process_group()
