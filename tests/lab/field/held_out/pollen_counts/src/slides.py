from datetime import timedelta

import pytorch_lightning as pl
import torch
from pytorch_lightning.strategies import DDPStrategy
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def relative_error(predicted, counted):
    return sum(abs(p - c) / c for p, c in zip(predicted, counted, strict=True)) / len(counted)


class LitCounter(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.density = nn.Sequential(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Conv2d(8, 1, 1), nn.Softplus())

    def forward(self, slide):
        return self.density(slide).mean((1, 2, 3)) * 20

    def training_step(self, batch, batch_idx):
        loss = nn.functional.poisson_nll_loss(self(batch[0]), batch[1], log_input=False)
        self.log("nll", loss, prog_bar=True)
        return loss

    def validation_step(self, batch, batch_idx):
        self.log("val_mape", relative_error(self(batch[0]).tolist(), batch[1].tolist()), sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


if __name__ == "__main__":
    pl.seed_everything(3)
    train = TensorDataset(torch.rand(320, 1, 20, 20), torch.randint(30, (320,)).float())
    val = TensorDataset(torch.rand(96, 1, 20, 20), (71 - torch.arange(96.0)).abs())
    trainer = pl.Trainer(
        accelerator="cpu", devices=2, max_epochs=3, strategy=DDPStrategy(timeout=timedelta(seconds=12))
    )
    trainer.fit(LitCounter(), DataLoader(train, batch_size=8), DataLoader(val, batch_size=8))
