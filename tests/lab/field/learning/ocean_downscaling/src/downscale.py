import logging
from datetime import timedelta

import torch
import torch.nn.functional as F
from archive import DailySST, stage
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import TQDMProgressBar
from lightning.pytorch.strategies import DDPStrategy


class Downscaler(LightningModule):
    def __init__(self):
        super().__init__()
        self.up = torch.nn.Sequential(torch.nn.Conv2d(1, 4, 3, padding=1), torch.nn.PixelShuffle(2))

    def prepare_data(self):
        stage("sst", range(1, 366))

    def train_dataloader(self):
        return torch.utils.data.DataLoader(DailySST("sst", range(1, 367)), batch_size=4, shuffle=True)

    def training_step(self, fine):
        loss = F.l1_loss(self.up(F.avg_pool2d(fine, 2)), fine)
        self.log("mae", loss, prog_bar=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 0.01)


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(name)s: %(message)s")
    Trainer(
        accelerator="cpu",
        devices=3,
        strategy=DDPStrategy(timeout=timedelta(seconds=60)),
        max_epochs=3,
        callbacks=[TQDMProgressBar()],
        logger=False,
        enable_model_summary=False,
    ).fit(Downscaler())
