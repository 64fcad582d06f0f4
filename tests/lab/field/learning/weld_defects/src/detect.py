from datetime import timedelta

import lightning.pytorch as pl
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

CLASS_NAMES = ["ok", "crack", "porosity"]


class Inspector(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.backbone = nn.Sequential(nn.Conv2d(1, 6, 3), nn.BatchNorm2d(6), nn.ReLU(), nn.Flatten(), nn.Linear(216, 4))
        self.missed = dict.fromkeys(CLASS_NAMES, 0)

    def training_step(self, batch, _):
        return nn.functional.cross_entropy(self.backbone(batch[0]), batch[1])

    def validation_step(self, batch, _):
        image, label = batch
        hit = self.backbone(image).argmax(1) == label
        for index, correct in zip(label.tolist(), hit.tolist(), strict=True):
            self.missed[CLASS_NAMES[index]] += not correct
        self.log("val_acc", hit.float().mean(), sync_dist=True, prog_bar=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


def radiographs(count):
    labels = torch.arange(count) % 3
    labels[77::100] = 3
    return DataLoader(TensorDataset(torch.randn(count, 1, 8, 8), labels), batch_size=8)


if __name__ == "__main__":
    trainer = pl.Trainer(
        accelerator="cpu",
        devices=2,
        strategy=pl.strategies.DDPStrategy(timeout=timedelta(seconds=25)),
        max_epochs=3,
        callbacks=[pl.callbacks.TQDMProgressBar(refresh_rate=5)],
    )
    trainer.fit(Inspector(), radiographs(320), radiographs(112))
