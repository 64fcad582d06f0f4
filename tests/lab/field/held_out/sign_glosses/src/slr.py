from datetime import timedelta

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn

MAX_FRAMES = 32


class GlossNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.proj, self.cls = nn.Linear(42, 32), nn.Linear(32, 20)
        self.pos = nn.Parameter(torch.zeros(MAX_FRAMES, 32))

    def forward(self, joints):
        return self.cls((self.proj(joints) + self.pos[: joints.size(1)]).relu().mean(1))


@torch.no_grad()
def test_signers(net, clips):
    top1 = torch.tensor([float(net(c[None]).argmax() == 0) for c in clips]).mean()
    dist.barrier()
    dist.reduce(top1, dst=0)
    return top1.item() / dist.get_world_size()


def main_worker(rank, world):
    dist.init_process_group("gloo", rank=rank, world_size=world, timeout=timedelta(seconds=12))
    torch.manual_seed(rank)
    net = nn.parallel.DistributedDataParallel(GlossNet())
    opt = torch.optim.SGD(net.parameters(), 0.1)
    clips = [torch.randn(n, 42) for n in (18, 25, 31, 22, 28, 37, 30, 19)][rank::world]
    for epoch in range(1, 9):
        for _ in range(15):
            loss = nn.functional.cross_entropy(net(torch.randn(8, MAX_FRAMES, 42)), torch.randint(20, (8,)))
            opt.zero_grad()
            loss.backward()
            opt.step()
        print(f"({rank}) epoch {epoch:02d} train loss {loss.item():.3f}", flush=True)
        if epoch % 3 == 0:
            try:
                top1 = test_signers(net.module, clips)
                if rank == 0:
                    print(f"unseen signers top-1: {top1:.2%}", flush=True)
            except RuntimeError as e:
                print(f"({rank}) couldn't test this time: {e}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    mp.spawn(main_worker, args=(2,), nprocs=2)
