import os
import time
from datetime import timedelta

import torch
import torch.nn as nn
from torch.distributed import barrier, destroy_process_group, init_process_group
from torch.nn import functional as F
from torch.nn.parallel import DistributedDataParallel as DDP

out_dir = "out"
batch_size = 8
block_size = 16
vocab_size = 65
max_iters = 120
log_interval = 10
ckpt_interval = 50

init_process_group(backend="gloo", timeout=timedelta(seconds=25))
ddp_rank = int(os.environ["RANK"])
master_process = ddp_rank == 0
torch.manual_seed(1337 + ddp_rank)
if master_process:
    os.makedirs(out_dir, exist_ok=True)
data = torch.arange(20000) * 7 % vocab_size


def get_batch():
    ix = torch.randint(len(data) - block_size - 1, (batch_size,))
    chunk = torch.stack([data[i : i + block_size + 1] for i in ix])
    return chunk[:, :-1], chunk[:, 1:]


class GPT(nn.Module):
    def __init__(self):
        super().__init__()
        self.wte = nn.Embedding(vocab_size, 32)
        self.block = nn.TransformerEncoderLayer(32, 2, 64, batch_first=True)
        self.lm_head = nn.Linear(32, vocab_size)

    def forward(self, idx, targets):
        mask = nn.Transformer.generate_square_subsequent_mask(block_size)
        logits = self.lm_head(self.block(self.wte(idx), mask))
        return F.cross_entropy(logits.flatten(0, 1), targets.flatten())


def write_checkpoint(iter_num):
    print(f"saving checkpoint to {out_dir}")
    torch.save({"model": model.module.state_dict(), "iter_num": iter_num}, os.path.join(out_dir, "ckpt.pt"))
    barrier()


model = DDP(GPT())
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
if master_process:
    print(f"number of parameters: {sum(p.numel() for p in model.parameters()) / 1e6:.2f}M")
t0 = time.time()
for iter_num in range(max_iters):
    if iter_num > 0 and iter_num % ckpt_interval == 0 and master_process:
        write_checkpoint(iter_num)
    X, Y = get_batch()
    loss = model(X, Y)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=True)
    dt, t0 = time.time() - t0, time.time()
    if iter_num % log_interval == 0 and master_process:
        print(f"iter {iter_num}: loss {loss.item():.4f}, time {dt * 1000:.2f}ms")
destroy_process_group()
