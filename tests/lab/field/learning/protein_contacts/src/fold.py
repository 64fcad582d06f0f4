import time
from datetime import timedelta
from pathlib import Path

import lightning as L
import torch
from lightning.pytorch.callbacks import TQDMProgressBar
from lightning.pytorch.strategies import DDPStrategy
from torch.utils.data import DataLoader, Dataset

CACHE = Path("msa_cache")


class Chains(Dataset):
    def __len__(self):
        return 120

    def __getitem__(self, index):
        path = CACHE / f"{index}.pt"
        while not path.exists():
            time.sleep(1)
        return torch.load(path)


class ContactModel(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.embed = torch.nn.Linear(21, 8)

    def prepare_data(self):
        CACHE.mkdir(exist_ok=True)
        for index in range(1, 121):
            torch.save(torch.randn(24, 21), CACHE / f"{index}.pt")

    def training_step(self, msa):
        h = self.embed(msa)
        return (h @ h.mT - torch.eye(24)).square().mean()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


if __name__ == "__main__":
    L.seed_everything(3)
    strategy = DDPStrategy(timeout=timedelta(seconds=25))
    trainer = L.Trainer(accelerator="cpu", devices=2, strategy=strategy, max_epochs=2, callbacks=[TQDMProgressBar()])
    trainer.fit(ContactModel(), DataLoader(Chains(), batch_size=2, shuffle=True))
