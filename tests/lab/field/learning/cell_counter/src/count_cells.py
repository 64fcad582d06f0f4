import datetime

import torch
from lightning import LightningModule, Trainer, seed_everything
from lightning.pytorch.strategies import DDPStrategy
from torch import nn
from torch.utils.data import DataLoader


def slides(count):
    tiles = torch.rand(count, 1, 16, 16)
    return DataLoader([(t, (t > 0.95).sum().float()) for t in tiles], batch_size=8)


class DensityNet(LightningModule):
    best = float("inf")

    def __init__(self):
        super().__init__()
        self.density = nn.Sequential(nn.Conv2d(1, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 1, 1))

    def miscount(self, tiles, cells):
        return (self.density(tiles).sum((1, 2, 3)) - cells).abs().mean()

    def training_step(self, batch):
        return self.miscount(*batch)

    def validation_step(self, batch):
        self.log("val_mae", self.miscount(*batch), sync_dist=True, prog_bar=True)

    def on_train_epoch_end(self):
        mae = self.trainer.callback_metrics["val_mae"].item()
        if self.current_epoch >= 1 and mae < self.best and self.trainer.is_global_zero:
            self.best = mae
            self.trainer.save_checkpoint(f"best-{mae:.2f}.ckpt")

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 1e-3)


if __name__ == "__main__":
    seed_everything(7)
    ddp = DDPStrategy(timeout=datetime.timedelta(seconds=18))
    fitter = Trainer(accelerator="cpu", devices=2, strategy=ddp, max_epochs=5, enable_checkpointing=False)
    fitter.fit(DensityNet(), slides(192), slides(48))
