from datetime import timedelta

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

accelerator = Accelerator(
    cpu=True, kwargs_handlers=[InitProcessGroupKwargs(backend="gloo", timeout=timedelta(seconds=25))]
)
torch.manual_seed(0)
cells = torch.randn(400, 10, 12)
answers = cells[..., 0].argmax(1)
answers[200:208] = -1
model = nn.Sequential(nn.Linear(12, 16), nn.ReLU(), nn.Linear(16, 1), nn.Flatten())
optimizer = torch.optim.AdamW(model.parameters(), lr=5e-3)
model, optimizer, loader = accelerator.prepare(model, optimizer, DataLoader(TensorDataset(cells, answers), 8))


def train_step(table, answer):
    logits = model(table)
    answerable = answer >= 0
    if not answerable.any():
        return None
    loss = nn.functional.cross_entropy(logits[answerable], answer[answerable])
    accelerator.backward(loss)
    optimizer.step()
    optimizer.zero_grad()
    return loss.item()


for epoch in range(3):
    history = []
    for step, (table, answer) in enumerate(loader):
        loss = train_step(table, answer)
        if loss is not None:
            history.append(loss)
        if step % 6 == 0:
            accelerator.print(f"epoch {epoch} | step {step}/{len(loader)} | loss {sum(history) / len(history):.3f}")
    accelerator.wait_for_everyone()
    accelerator.save_model(model, f"qa-epoch{epoch}")
accelerator.end_training()
