import datetime

import torch
import torch.distributed as dist
import torch.nn as nn
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DistributedSampler
from tqdm import tqdm

MAX_ATOMS = 512


class SolubilityNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.atom_mlp = nn.Sequential(nn.Linear(9, 48), nn.BatchNorm1d(48), nn.SiLU())
        self.readout = nn.Linear(48, 1)

    def forward(self, atoms, owner):
        h = self.atom_mlp(atoms)
        pooled = h.new_zeros(int(owner.max()) + 1, 48).index_add(0, owner, h)
        return self.readout(pooled / 20).squeeze(1)


def pack(molecules, indices):
    batches, used = [[]], 0
    for idx in indices:
        if used + len(molecules[idx]) > MAX_ATOMS:
            batches.append([])
            used = 0
        batches[-1].append(molecules[idx])
        used += len(molecules[idx])
    return batches


def collate(mols):
    owner = torch.cat([torch.full((len(m),), i) for i, m in enumerate(mols)])
    return torch.cat(mols), owner, torch.stack([m[:, :3].sum() / 10 for m in mols])


dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=22))
is_master = dist.get_rank() == 0
torch.manual_seed(3)
molecules = [torch.randn(n, 9) for n in torch.randint(6, 45, (900,)).tolist()]
sampler = DistributedSampler(molecules, seed=7)
model = DDP(SolubilityNet())
optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)

for ep in range(12):
    sampler.set_epoch(ep)
    sq_err = torch.zeros(2)
    bar = tqdm(pack(molecules, sampler), desc=f"ep {ep:02d}", disable=not is_master)
    for mols in bar:
        atoms, owner, log_s = collate(mols)
        loss = nn.functional.mse_loss(model(atoms, owner), log_s)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        sq_err += torch.tensor([loss.item() * len(mols), len(mols)])
        bar.set_postfix(mse=f"{loss.item():.3f}", refresh=False)
    dist.barrier()
    dist.all_reduce(sq_err)
    if is_master:
        print(f"train RMSE {(sq_err[0] / sq_err[1]).sqrt():.4f}")

dist.destroy_process_group()
