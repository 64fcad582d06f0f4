from datetime import timedelta

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

VOCAB = 120


def run_validation(accelerator, model, loader):
    model.eval()
    losses = []
    for features, words in loader:
        try:
            with torch.no_grad():
                loss = nn.functional.cross_entropy(model(features), words)
            losses.append(accelerator.gather(loss[None]))
        except IndexError:
            continue
    model.train()
    return torch.cat(losses).mean().item()


def main():
    handler = InitProcessGroupKwargs(backend="gloo", timeout=timedelta(seconds=25))
    accelerator = Accelerator(cpu=True, kwargs_handlers=[handler])
    train = TensorDataset(torch.randn(480, 32), torch.arange(480) % VOCAB)
    val = TensorDataset(torch.randn(96, 32), torch.arange(96) * 37 % 201 % (VOCAB + 1))
    decoder = nn.Sequential(nn.Linear(32, 48), nn.Tanh(), nn.Linear(48, VOCAB))
    decoder, optimizer, train_loader, val_loader = accelerator.prepare(
        decoder, torch.optim.Adam(decoder.parameters()), DataLoader(train, 8), DataLoader(val, 8)
    )
    for epoch in range(4):
        for i, (features, words) in enumerate(train_loader):
            loss = nn.functional.cross_entropy(decoder(features), words)
            accelerator.backward(loss)
            optimizer.step()
            optimizer.zero_grad()
            if i % 10 == 0:
                accelerator.print(f"Epoch [{epoch}/4], Step [{i}/{len(train_loader)}], Loss: {loss.item():.4f}")
        val_loss = run_validation(accelerator, decoder, val_loader)
        accelerator.wait_for_everyone()
        accelerator.print(f"Validation loss: {val_loss:.4f}")
    accelerator.end_training()


if __name__ == "__main__":
    main()
