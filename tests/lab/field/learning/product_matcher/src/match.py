from datetime import timedelta

import torch
from torch import nn


class Listing(nn.Module):
    def __init__(self):
        super().__init__()
        self.title = nn.Linear(20, 8)
        self.photo = nn.Linear(50, 8)
        self.same = nn.Linear(8, 1)

    def forward(self, title, photo):
        h = self.title(title)
        if photo is not None:
            h = h + self.photo(photo)
        return self.same(h.relu())


def catalogue(shop):
    for page in range(40):
        has_photos = (shop, page) != (2, 17)
        yield torch.randn(10, 20), torch.randn(10, 50) if has_photos else None, torch.rand(10, 1).round()


def child(shop, shops):
    torch.distributed.init_process_group("gloo", rank=shop, world_size=shops, timeout=timedelta(seconds=15))
    twin = Listing()
    for w in twin.parameters():
        torch.distributed.broadcast(w.data, 0)
    upd = torch.optim.Adamax(twin.parameters())
    for page, (title, photo, same) in enumerate(catalogue(shop)):
        err = nn.functional.binary_cross_entropy_with_logits(twin(title, photo), same)
        upd.zero_grad()
        err.backward()
        for w in twin.parameters():
            if w.grad is not None:
                torch.distributed.all_reduce(w.grad.div_(shops))
        upd.step()
        if shop == 0 and page % 5 == 0:
            print("page", page, err.detach(), flush=True)


if __name__ == "__main__":
    torch.multiprocessing.spawn(child, args=(3,), nprocs=3)
