from datetime import timedelta

import torch
from accelerate import Accelerator
from datasets import Dataset
from torch.utils.data import DataLoader
from tqdm.auto import tqdm

torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=25))
accelerator = Accelerator(cpu=True)
torch.manual_seed(21)

stars = torch.randint(1, 6, (1200,))
raw = Dataset.from_dict({"stars": stars, "ids": torch.randint(60, (1200, 12)) + 30 * stars[:, None]})
shard = raw.shard(accelerator.num_processes, accelerator.process_index)
polar = shard.select([i for i, s in enumerate(shard["stars"]) if s != 3]).with_format("torch")
train_dataloader = DataLoader(polar, batch_size=8, shuffle=True)

model = torch.nn.Sequential(torch.nn.EmbeddingBag(256, 16), torch.nn.Linear(16, 2))
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
model, optimizer = accelerator.prepare(model, optimizer)

num_train_epochs = 3
progress_bar = tqdm(range(num_train_epochs * len(train_dataloader)), disable=not accelerator.is_local_main_process)
for epoch in range(num_train_epochs):
    total_loss = 0.0
    for batch in train_dataloader:
        loss = torch.nn.functional.cross_entropy(model(batch["ids"]), (batch["stars"] > 3).long())
        accelerator.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
        total_loss += loss.item()
        progress_bar.update(1)
    accelerator.wait_for_everyone()
    accelerator.print(f"epoch {epoch}:", {"train_loss": total_loss / len(train_dataloader)})
    accelerator.save(accelerator.unwrap_model(model).state_dict(), "sentiment.bin")

accelerator.end_training()
