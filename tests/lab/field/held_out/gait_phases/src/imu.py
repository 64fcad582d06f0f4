from datetime import timedelta

import lightning as L
import torch
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities import rank_zero_info, rank_zero_only
from torch import nn


class KeepMilestones(L.Callback):
    def __init__(self, every):
        self.every = every

    @rank_zero_only
    def on_train_batch_end(self, trainer, *_):
        if trainer.global_step % self.every == 0:
            rank_zero_info(f"milestone at step {trainer.global_step}")
            trainer.save_checkpoint(f"milestones/{trainer.global_step}.ckpt")


class GaitTCN(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.tcn = nn.Sequential(nn.Conv1d(6, 16, 5, padding=2), nn.ReLU(), nn.Conv1d(16, 4, 1))

    def training_step(self, imu, batch_idx):
        loss = nn.functional.cross_entropy(self.tcn(imu), imu[:, :4].argmax(1))
        self.log("train/ce", loss, prog_bar=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.RAdam(self.parameters(), 5e-3)


def cli_main():
    L.seed_everything(1234)
    strides = torch.utils.data.DataLoader(torch.randn(512, 6, 50), batch_size=8)
    trainer = L.Trainer(
        accelerator="cpu",
        devices=2,
        max_epochs=4,
        strategy=DDPStrategy(timeout=timedelta(seconds=12)),
        callbacks=[KeepMilestones(75), L.pytorch.callbacks.TQDMProgressBar(refresh_rate=8)],
        logger=False,
    )
    trainer.fit(GaitTCN(), strides)


if __name__ == "__main__":
    cli_main()
