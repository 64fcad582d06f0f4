from datetime import timedelta

import lightning as L
import torch
from lightning.pytorch.strategies import DDPStrategy
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class AttributeNet(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.trunk = nn.Sequential(nn.Linear(32, 16), nn.ReLU())
        self.smile_head = nn.Linear(16, 2)
        self.age_head = nn.Linear(16, 1)

    def training_step(self, batch, batch_idx):
        face, smile, age = batch
        features = self.trunk(face)
        loss = nn.functional.cross_entropy(self.smile_head(features), smile)
        known = age > 0
        if known.any():
            loss = loss + 0.01 * nn.functional.l1_loss(self.age_head(features[known]).squeeze(1), age[known])
        if batch_idx % 10 == 0:
            self.print(f"epoch {self.current_epoch} batch {batch_idx} loss {loss:.3f}", flush=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


if __name__ == "__main__":
    L.seed_everything(4)
    ages = torch.randint(18, 80, (960,)) * (torch.rand(960) < 0.25).float()
    faces = TensorDataset(torch.randn(960, 32), torch.randint(2, (960,)), ages)
    trainer = L.Trainer(
        accelerator="cpu",
        devices=2,
        strategy=DDPStrategy(timeout=timedelta(seconds=25)),
        max_epochs=8,
        enable_progress_bar=False,
    )
    trainer.fit(AttributeNet(), DataLoader(faces, batch_size=16))
