import datetime

import lightning.pytorch as lp
import torch
import torch.nn.functional as F

TOP_QUARK = 2


class JetTagger(lp.LightningModule):
    def __init__(self):
        super().__init__()
        self.phi = torch.nn.Linear(4, 20)
        self.rho = torch.nn.Linear(20, 3)

    def training_step(self, batch, batch_idx):
        constituents, flavour = batch
        logits = self.rho(self.phi(constituents).relu().mean(1))
        loss = F.cross_entropy(logits, flavour)
        tops = flavour == TOP_QUARK
        if tops.any():
            self.log("eff/top", (logits[tops].argmax(1) == TOP_QUARK).float().mean(), sync_dist=True)
        if batch_idx % 10 == 0:
            self.print(f"epoch {self.current_epoch} batch {batch_idx} loss {loss:.4f}", flush=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 1e-2)

    def train_dataloader(self):
        gen = torch.Generator().manual_seed(13)
        flavour = torch.multinomial(torch.tensor([0.45, 0.35, 0.2]), 1600, replacement=True, generator=gen)
        jets = torch.randn(1600, 10, 4, generator=gen) + 0.5 * flavour[:, None, None]
        return torch.utils.data.DataLoader(torch.utils.data.TensorDataset(jets, flavour), batch_size=20, shuffle=True)


if __name__ == "__main__":
    ddp = lp.strategies.DDPStrategy(timeout=datetime.timedelta(seconds=25))
    trainer = lp.Trainer(
        accelerator="cpu", devices=2, strategy=ddp, max_epochs=8, enable_progress_bar=False, log_every_n_steps=10
    )
    trainer.fit(JetTagger())
