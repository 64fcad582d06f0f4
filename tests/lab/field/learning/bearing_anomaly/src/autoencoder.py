from datetime import timedelta

import torch
from lightning.pytorch import LightningModule, Trainer, seed_everything
from lightning.pytorch.callbacks import TQDMProgressBar
from lightning.pytorch.strategies import DDPStrategy
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class VibrationAE(LightningModule):
    def __init__(self):
        super().__init__()
        self.codec = nn.Sequential(nn.Linear(32, 6), nn.Tanh(), nn.Linear(6, 32))

    def forward(self, spectrum):
        return (self.codec(spectrum) - spectrum).pow(2).mean(1)

    def training_step(self, batch, _):
        loss = self(batch[0]).mean()
        self.log("recon", loss, prog_bar=True, sync_dist=True)
        return loss

    def validation_step(self, batch, _):
        spectrum, worn = batch
        score = self(spectrum)
        margin = score[worn].min() - score[~worn].max()
        self.log("margin", margin, prog_bar=True, sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), 5e-3)


def rig_data(n, worn_share):
    worn = torch.rand(n) < worn_share
    return DataLoader(TensorDataset(torch.randn(n, 32) * (1 + worn[:, None]), worn), batch_size=12)


def cli_main():
    seed_everything(6)
    healthy, mixed = rig_data(432, 0.0), rig_data(216, 0.2)
    trainer = Trainer(
        accelerator="cpu",
        devices=3,
        strategy=DDPStrategy(timeout=timedelta(seconds=25)),
        max_epochs=6,
        check_val_every_n_epoch=2,
        callbacks=TQDMProgressBar(refresh_rate=2),
        logger=False,
    )
    trainer.fit(VibrationAE(), healthy, mixed)


if __name__ == "__main__":
    cli_main()
