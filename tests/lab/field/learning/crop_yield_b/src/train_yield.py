from datetime import timedelta

import lightning as L
import torch
from lightning.pytorch.strategies import DDPStrategy
from torch.utils.data import DataLoader, IterableDataset

FIELDS_BY_SEASON = {2017: 180, 2018: 212, 2019: 196, 2020: 204, 2021: 231}


class SeasonStream(IterableDataset):
    def __init__(self, seasons):
        self.seasons = seasons

    def __iter__(self):
        for season in self.seasons:
            ndvi = torch.rand(FIELDS_BY_SEASON[season], 18)
            yield from zip(ndvi, 4 + 6 * ndvi[:, 6:12].mean(1, keepdim=True), strict=True)


class YieldData(L.LightningDataModule):
    def train_dataloader(self):
        seasons = list(FIELDS_BY_SEASON)[self.trainer.global_rank :: self.trainer.world_size]
        return DataLoader(SeasonStream(seasons), batch_size=16)


class YieldRegressor(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.mlp = torch.nn.Sequential(torch.nn.Linear(18, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))

    def training_step(self, batch):
        ndvi, tonnes = batch
        loss = torch.nn.functional.mse_loss(self.mlp(ndvi), tonnes)
        self.log("train_mse", loss, prog_bar=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=0.01)


if __name__ == "__main__":
    strategy = DDPStrategy(timeout=timedelta(seconds=25))
    trainer = L.Trainer(accelerator="cpu", devices=2, strategy=strategy, max_epochs=5, logger=False)
    trainer.fit(YieldRegressor(), datamodule=YieldData())
