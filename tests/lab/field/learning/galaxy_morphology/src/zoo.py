from datetime import timedelta

import pytorch_lightning as pl
import torch
from callbacks import KeepMilestones
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Morphology(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.cnn = nn.Sequential(nn.Conv2d(3, 6, 3, 2), nn.BatchNorm2d(6), nn.ReLU(), nn.Flatten(), nn.Linear(150, 3))

    def training_step(self, batch, batch_idx):
        return nn.functional.cross_entropy(self.cnn(batch[0]), batch[1])

    def validation_step(self, batch, batch_idx):
        self.log("val_acc", (self.cnn(batch[0]).argmax(1) == batch[1]).float().mean(), prog_bar=True, sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.05)


def cutouts(n):
    hubble_type = torch.randint(3, (n,))
    return DataLoader(TensorDataset(torch.randn(n, 3, 12, 12) + 0.2 * hubble_type.view(-1, 1, 1, 1), hubble_type), 16)


if __name__ == "__main__":
    pl.seed_everything(1926)
    pl.Trainer(
        accelerator="cpu",
        devices=2,
        strategy=pl.strategies.DDPStrategy(timeout=timedelta(seconds=25)),
        callbacks=[KeepMilestones({2, 5}), pl.callbacks.TQDMProgressBar(refresh_rate=5)],
        max_epochs=6,
        enable_checkpointing=False,
        log_every_n_steps=5,
    ).fit(Morphology(), cutouts(480), cutouts(96))
