from datetime import timedelta

import lightning as L
import torch
from lightning.pytorch.callbacks import TQDMProgressBar
from lightning.pytorch.strategies import DDPStrategy
from torch.utils.data import DataLoader, TensorDataset


class ChurnModel(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Sequential(torch.nn.Linear(10, 20), torch.nn.ReLU(), torch.nn.Linear(20, 1))

    def training_step(self, batch, batch_idx):
        x, churned = batch
        logit = self.net(x).squeeze(1)
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logit, churned.float())
        self.log("train/loss", loss, sync_dist=True, prog_bar=True)
        if churned.any():
            self.log("train/recall", (logit[churned] > 0).float().mean(), sync_dist=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


def cli_main():
    L.seed_everything(12)
    customers = TensorDataset(torch.randn(2560, 10), torch.rand(2560) < 0.12)
    trainer = L.Trainer(
        accelerator="cpu",
        devices=2,
        max_epochs=10,
        strategy=DDPStrategy(timeout=timedelta(seconds=25)),
        callbacks=TQDMProgressBar(),
    )
    trainer.fit(ChurnModel(), DataLoader(customers, batch_size=32, shuffle=True))


if __name__ == "__main__":
    cli_main()
