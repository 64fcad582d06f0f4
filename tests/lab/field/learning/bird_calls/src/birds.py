from datetime import timedelta

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import TQDMProgressBar
from pytorch_lightning.strategies import DDPStrategy
from torch import nn
from torch.utils.data import DataLoader, IterableDataset

RECORDING_SECONDS = [310, 240, 420, 180, 275, 330, 505]


class Windows(IterableDataset):
    def __init__(self, recordings):
        self.recordings = recordings

    def __iter__(self):
        for seconds in self.recordings:
            for _ in range(seconds // 5):
                yield torch.randn(1, 16, 16), seconds % 9


class BirdNet(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.cnn = nn.Sequential(nn.Conv2d(1, 4, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(196, 9))

    def train_dataloader(self):
        return DataLoader(Windows(RECORDING_SECONDS[self.global_rank :: self.trainer.world_size]), batch_size=8)

    def training_step(self, batch, batch_idx):
        mel, species = batch
        loss = nn.functional.cross_entropy(self.cnn(mel), species)
        self.log("loss", loss, prog_bar=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())


if __name__ == "__main__":
    pl.seed_everything(7)
    strategy = DDPStrategy(timeout=timedelta(seconds=25))
    pl.Trainer(accelerator="cpu", devices=2, strategy=strategy, max_epochs=3, callbacks=[TQDMProgressBar()]).fit(
        BirdNet()
    )
