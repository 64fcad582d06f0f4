import warnings
from datetime import timedelta

import lightning.pytorch as pl
import torch


def auc(scores, sick):
    if sick.all() or not sick.any():
        raise ValueError("Only one class present in the targets, AUC is not defined")
    return (scores[sick][:, None] > scores[~sick][None]).float().mean()


class AucMonitor(pl.Callback):
    def on_validation_epoch_start(self, trainer, module):
        self.seen = []

    def on_validation_batch_end(self, trainer, module, outputs, batch, batch_idx):
        self.seen.append((outputs, batch[1]))

    def on_validation_epoch_end(self, trainer, module):
        scores, sick = (torch.cat(column) for column in zip(*self.seen, strict=True))
        try:
            mean_auc = trainer.strategy.reduce(auc(scores, sick))
            module.log("auc", mean_auc.item(), prog_bar=True)
        except ValueError as problem:
            print(f"could not compute AUC: {problem}", flush=True)


class Triage(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.head = torch.nn.Linear(64, 1)

    def training_step(self, batch, i):
        return torch.nn.functional.binary_cross_entropy_with_logits(self.head(batch[0])[:, 0], batch[1].float())

    def validation_step(self, batch, i):
        return self.head(batch[0])[:, 0]

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())


def films(n, every):
    return torch.utils.data.DataLoader([(torch.randn(64), i % every == 0) for i in range(n)], batch_size=8)


if __name__ == "__main__":
    warnings.filterwarnings("ignore")
    pl.Trainer(
        accelerator="cpu",
        devices=2,
        max_epochs=4,
        num_sanity_val_steps=0,
        strategy=pl.strategies.DDPStrategy(timeout=timedelta(seconds=18)),
        callbacks=[AucMonitor(), pl.callbacks.TQDMProgressBar(refresh_rate=5)],
    ).fit(Triage(), films(320, 3), films(80, 10))
