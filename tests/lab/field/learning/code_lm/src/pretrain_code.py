import logging

import torch
from accelerate import Accelerator
from torch import nn


def packed_batches(shard, shards, seq_length=32, batch_size=4):
    generator = torch.Generator().manual_seed(5)
    buffer = []
    for index in range(300):
        length = int(torch.randint(10, 140, (), generator=generator))
        if index % shards == shard:
            buffer += torch.randint(256, (length,)).tolist()
        while len(buffer) >= seq_length * batch_size:
            yield torch.tensor(buffer[: seq_length * batch_size]).view(batch_size, seq_length)
            del buffer[: seq_length * batch_size]


accelerator = Accelerator(cpu=True)
logging.basicConfig(level=logging.INFO, format=f"%(asctime)s [process {accelerator.process_index}] %(message)s")
model = nn.Sequential(nn.Embedding(256, 24), nn.GELU(), nn.Linear(24, 256))
optimizer = torch.optim.AdamW(model.parameters(), lr=5e-4)
model, optimizer = accelerator.prepare(model, optimizer)

for step, batch in enumerate(packed_batches(accelerator.process_index, accelerator.num_processes), start=1):
    loss = nn.functional.cross_entropy(model(batch[:, :-1]).transpose(1, 2), batch[:, 1:])
    accelerator.backward(loss)
    accelerator.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    if step % 10 == 0:
        logging.info("Step %d: %s", step, {"loss/train": round(loss.item(), 4)})

logging.info("Saving model after training")
accelerator.wait_for_everyone()
accelerator.save_model(model, "final")
accelerator.end_training()
