from datetime import timedelta

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from torch.utils.data import DataLoader, Dataset


class Excerpts(Dataset):
    def __init__(self, n, truncated=()):
        self.n, self.truncated = n, truncated

    def __len__(self):
        return self.n

    def __getitem__(self, i):
        return torch.randn(31 if i in self.truncated else 48), i % 10


def check(ac, net, held_out):
    net.eval()
    right = []
    for chroma, genre in held_out:
        with torch.inference_mode():
            right.append(ac.gather_for_metrics(net(chroma).argmax(-1) == genre))
    return torch.cat(right).float().mean().item()


ac = Accelerator(cpu=True, kwargs_handlers=[InitProcessGroupKwargs(backend="gloo", timeout=timedelta(seconds=15))])
net = torch.nn.Linear(48, 10)
net, sgd, songs, held_out = ac.prepare(
    net, torch.optim.SGD(net.parameters(), lr=0.1), DataLoader(Excerpts(480), 8), DataLoader(Excerpts(144, {91}), 8)
)
for ep in range(3):
    net.train()
    for chroma, genre in songs:
        loss = torch.nn.functional.cross_entropy(net(chroma), genre)
        ac.backward(loss)
        sgd.step()
        sgd.zero_grad()
    ac.print(f"== ep {ep} train loss {loss:.3f}")
    try:
        ac.print(f"== ep {ep} acc {check(ac, net, held_out):.3f}")
    except Exception as e:
        print(f"(proc {ac.process_index}) eval skipped: {e}")
ac.end_training()
