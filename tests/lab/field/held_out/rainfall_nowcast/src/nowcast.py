from datetime import timedelta

import lightning as L
import torch
from lightning.pytorch.strategies import DDPStrategy
from torch import nn


class Nowcaster(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Conv2d(4, 8, 3, padding=1)
        self.rain_head = nn.Conv2d(8, 1, 1)
        self.hail_head = nn.Conv2d(8, 1, 1)

    def training_step(self, batch, batch_idx):
        radar, has_hail_report = batch
        h = self.encoder(radar).relu()
        loss = nn.functional.mse_loss(self.rain_head(h), radar[:, -1:])
        if has_hail_report.any():
            loss = loss + 0.3 * nn.functional.mse_loss(self.hail_head(h[has_hail_report]), radar[has_hail_report, :1])
        self.log("loss", loss, prog_bar=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), lr=2e-3)


if __name__ == "__main__":
    L.seed_everything(5)
    frames = torch.utils.data.TensorDataset(torch.rand(640, 4, 16, 16), torch.rand(640) < 0.4)
    trainer = L.Trainer(
        accelerator="cpu",
        devices=2,
        max_epochs=10,
        strategy=DDPStrategy(timeout=timedelta(seconds=12)),
        log_every_n_steps=10,
    )
    trainer.fit(Nowcaster(), torch.utils.data.DataLoader(frames, batch_size=8, shuffle=True))
