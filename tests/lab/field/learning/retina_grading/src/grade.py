from datetime import timedelta

import lightning as L
import torch
import torch.nn.functional as F
from lightning.pytorch.strategies import DDPStrategy
from torch.utils.data import DataLoader, TensorDataset

EYES_PER_CLINIC = [48, 32, 48]


def fundus(n):
    return TensorDataset(torch.rand(n, 3, 12, 12), torch.randint(0, 5, (n,)))


class Clinics(L.LightningDataModule):
    def train_dataloader(self):
        return DataLoader(fundus(96), batch_size=8)

    def val_dataloader(self):
        return DataLoader(fundus(EYES_PER_CLINIC[self.trainer.global_rank]), batch_size=4)


class Grader(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.cnn = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.Flatten(), torch.nn.Linear(400, 5))

    def training_step(self, batch, _):
        return F.cross_entropy(self.cnn(batch[0]), batch[1])

    def validation_step(self, batch, _):
        hit = (self.cnn(batch[0]).argmax(1) == batch[1]).float().mean()
        self.log("val/agree", hit, on_step=True, on_epoch=False, sync_dist=True, prog_bar=True)

    def configure_optimizers(self):
        return torch.optim.RMSprop(self.parameters(), lr=1e-3)


if __name__ == "__main__":
    L.Trainer(
        accelerator="cpu",
        devices=3,
        max_epochs=3,
        use_distributed_sampler=False,
        strategy=DDPStrategy(timeout=timedelta(seconds=20)),
    ).fit(Grader(), datamodule=Clinics())
