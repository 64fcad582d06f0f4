from datetime import timedelta

import lightning.pytorch as pl
import torch
from lightning.pytorch.strategies import DDPStrategy
from torch.utils.data import DataLoader, TensorDataset


def arcs(n):
    x = torch.rand(n, 6)
    return TensorDataset(x, torch.exp(-3 * x[:, :1]) * x[:, 1:2])


class Tracking(pl.LightningDataModule):
    held_back = (96, 96, 64)

    def train_dataloader(self):
        return DataLoader(arcs(320), batch_size=16, shuffle=True)

    def val_dataloader(self):
        return DataLoader(arcs(self.held_back[self.trainer.global_rank]), batch_size=16)


class DragModel(pl.LightningModule):
    def __init__(self, width=32):
        super().__init__()
        self.save_hyperparameters()
        self.f = torch.nn.Sequential(torch.nn.Linear(6, width), torch.nn.Tanh(), torch.nn.Linear(width, 1))

    def training_step(self, batch, batch_idx):
        return (self.f(batch[0]) - batch[1]).square().mean()

    def validation_step(self, batch, batch_idx):
        residuals = self.all_gather(self.f(batch[0]) - batch[1])
        self.log("val_km", residuals.abs().mean(), prog_bar=True)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 5e-3)


if __name__ == "__main__":
    pl.Trainer(
        accelerator="cpu",
        devices=3,
        max_epochs=6,
        check_val_every_n_epoch=2,
        use_distributed_sampler=False,
        strategy=DDPStrategy(process_group_backend="gloo", timeout=timedelta(seconds=12)),
    ).fit(DragModel(), datamodule=Tracking())
