from datetime import timedelta

import lightning as L
import torch
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities import rank_zero_only


class GoodEnough(L.Callback):
    @rank_zero_only
    def on_train_epoch_end(self, trainer, pl_module):
        error = trainer.callback_metrics["mae"].item()
        print(f"epoch {trainer.current_epoch}: MAE {error:.3f} GW", flush=True)
        if error < 0.25:
            print("target reached, stopping", flush=True)
            trainer.should_stop = True


class DayAhead(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.hours = torch.nn.Linear(24, 24)

    def training_step(self, today):
        mae = (self.hours(today) - today.roll(1, 1)).abs().mean()
        self.log("mae", mae)
        return mae

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=2e-3)


def cli():
    L.seed_everything(1)
    trainer = L.Trainer(
        accelerator="cpu",
        devices=3,
        strategy=DDPStrategy(timeout=timedelta(seconds=20)),
        max_epochs=30,
        callbacks=GoodEnough(),
        enable_progress_bar=False,
        enable_checkpointing=False,
        enable_model_summary=False,
        logger=False,
    )
    trainer.fit(DayAhead(), torch.utils.data.DataLoader(torch.rand(480, 24), batch_size=16))


if __name__ == "__main__":
    cli()
