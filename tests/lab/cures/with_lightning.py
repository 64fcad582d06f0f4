from datetime import timedelta

import lightning
import parts
import torch
from lightning.pytorch.strategies import DDPStrategy
from torch.utils.data import DataLoader


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = parts.Network()

    def train_dataloader(self):
        return DataLoader(parts.rows(48), batch_size=4)

    def training_step(self, batch, index):
        loss = self.network(**batch)["loss"]
        self.log("loss", loss, batch_size=4)
        return loss

    def on_train_epoch_end(self):
        self.trainer.save_checkpoint("checkpoint.pt")

    def on_train_end(self):
        parts.show(self)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


if __name__ == "__main__":
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy=DDPStrategy(timeout=timedelta(minutes=30)),
        max_epochs=3,
        logger=False,
        enable_checkpointing=False,
    )
    trainer.fit(Classifier())
