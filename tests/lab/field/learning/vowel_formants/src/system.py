from datetime import timedelta

import lightning as L
import torch
from lightning.pytorch.callbacks import TQDMProgressBar
from lightning.pytorch.strategies import DDPStrategy


class FormantTracker(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Sequential(torch.nn.Linear(40, 64), torch.nn.ReLU(), torch.nn.Linear(64, 3))

    def training_step(self, batch, batch_idx):
        mel, formants, is_child = batch
        error = (self.net(mel) - formants).abs().mean(1)
        self.log("mae", error.mean(), prog_bar=True)
        if is_child.any():
            self.log("mae_children", error[is_child].mean(), prog_bar=True, sync_dist=True)
        return error.mean()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=1e-3)


def main():
    L.seed_everything(21)
    mel = torch.randn(1600, 40)
    corpus = torch.utils.data.TensorDataset(mel, mel[:, 4:7] * 0.5, torch.rand(1600) < 0.003)
    trainer = L.Trainer(
        max_epochs=3,
        accelerator="cpu",
        devices=2,
        strategy=DDPStrategy(timeout=timedelta(seconds=12)),
        callbacks=TQDMProgressBar(),
    )
    trainer.fit(FormantTracker(), torch.utils.data.DataLoader(corpus, batch_size=16, shuffle=True))


if __name__ == "__main__":
    main()
