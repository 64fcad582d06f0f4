from datetime import timedelta

import lightning as L
import torch
from lightning.pytorch.callbacks import TQDMProgressBar
from lightning.pytorch.strategies import DDPStrategy
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class SameFieldBatches:
    """Every batch comes from a single field, so that the field's offset can be removed."""

    def __init__(self, field_ids, size, rank, replicas):
        self.batches = []
        for field in field_ids.unique()[rank::replicas]:
            self.batches += [b.tolist() for b in torch.where(field_ids == field)[0].split(size)]

    def __iter__(self):
        return iter(self.batches)

    def __len__(self):
        return len(self.batches)


class MoistureNet(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.mlp = nn.Sequential(nn.Linear(9, 48), nn.SiLU(), nn.Linear(48, 1))

    def training_step(self, batch, _):
        bands, vwc = batch
        loss = nn.functional.huber_loss(self.mlp(bands), vwc - vwc.mean())
        self.log("huber", loss, prog_bar=True)
        return loss

    def train_dataloader(self):
        fields = torch.repeat_interleave(torch.tensor([150, 90, 210, 120, 75, 160]))
        bands = torch.randn(len(fields), 9)
        sampler = SameFieldBatches(fields, 16, self.global_rank, self.trainer.world_size)
        return DataLoader(TensorDataset(bands, bands[:, :1] * 0.3 + fields[:, None]), batch_sampler=sampler)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), 2e-3)


if __name__ == "__main__":
    L.seed_everything(7)
    trainer = L.Trainer(
        accelerator="cpu",
        devices=2,
        strategy=DDPStrategy(timeout=timedelta(seconds=12)),
        max_epochs=5,
        use_distributed_sampler=False,
        callbacks=[TQDMProgressBar()],
        log_every_n_steps=5,
    )
    trainer.fit(MoistureNet())
