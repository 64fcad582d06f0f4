from datetime import timedelta

import lightning as L
import torch
from lightning.pytorch.callbacks import TQDMProgressBar
from lightning.pytorch.strategies import DDPStrategy
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler


class Tiles(L.LightningDataModule):
    def train_dataloader(self):
        tiles = torch.randn(240, 4, 8, 8)
        return DataLoader(tiles, batch_size=4, sampler=DistributedSampler(tiles))

    def val_dataloader(self):
        scenes = [torch.randn(n, 4, 8, 8) for n in (16, 16, 16, 16, 16, 16, 16, 16)]
        return DataLoader(torch.cat(scenes[self.trainer.global_rank :: self.trainer.world_size]), batch_size=4)


class Segmenter(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.fcn = nn.Sequential(nn.Conv2d(4, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 4, 1))

    def training_step(self, tile):
        return nn.functional.cross_entropy(self.fcn(tile), tile.argmax(1))

    def validation_step(self, tile):
        accuracy = (self.fcn(tile).argmax(1) == tile.argmax(1)).float().mean()
        self.log("val_pixel_acc", accuracy, on_step=True, on_epoch=False, sync_dist=True)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())


if __name__ == "__main__":
    L.Trainer(
        accelerator="cpu",
        devices=3,
        strategy=DDPStrategy(timeout=timedelta(seconds=25)),
        use_distributed_sampler=False,
        max_epochs=3,
        callbacks=[TQDMProgressBar()],
    ).fit(Segmenter(), datamodule=Tiles())
