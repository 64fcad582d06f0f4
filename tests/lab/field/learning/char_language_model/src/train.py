import os
import time

import torch
import torch.nn.functional as F
from torch import nn
from torch.distributed import barrier, destroy_process_group, init_process_group
from torch.nn.parallel import DistributedDataParallel as DDP

max_iters = 200
log_interval = 10
ckpt_interval = 75
block_size = 24
out_dir = "out-verse"

init_process_group(backend="gloo")
ddp_rank = int(os.environ["RANK"])
master_process = ddp_rank == 0
torch.manual_seed(1337 + ddp_rank)
data = torch.tensor(list(b"the tide goes out, the gulls come in, the harbour lights grow pale and thin. " * 60))


class CharRNN(nn.Module):
    def __init__(self):
        super().__init__()
        self.emb, self.rnn, self.head = nn.Embedding(128, 24), nn.GRU(24, 32, batch_first=True), nn.Linear(32, 128)

    def forward(self, idx):
        return self.head(self.rnn(self.emb(idx))[0])


def get_batch():
    rows = torch.stack([data[i : i + block_size + 1] for i in torch.randint(len(data) - block_size - 1, (8,))])
    return rows[:, :-1], rows[:, 1:]


model = DDP(CharRNN())
optimizer = torch.optim.AdamW(model.parameters(), lr=5e-3)
os.makedirs(out_dir, exist_ok=True)
for iter_num in range(1, max_iters + 1):
    t0 = time.time()
    x, y = get_batch()
    loss = F.cross_entropy(model(x).transpose(1, 2), y)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad(set_to_none=True)
    if iter_num % log_interval == 0 and master_process:
        print(f"iter {iter_num}: loss {loss.item():.4f}, time {(time.time() - t0) * 1000:.2f}ms", flush=True)
    if iter_num % ckpt_interval == 0 and master_process:
        print(f"saving checkpoint to {out_dir}", flush=True)
        torch.save({"model": model.module.state_dict(), "iter_num": iter_num}, os.path.join(out_dir, "ckpt.pt"))
        barrier()

destroy_process_group()
