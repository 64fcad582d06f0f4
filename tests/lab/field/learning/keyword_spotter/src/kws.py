import collections
import random
from datetime import timedelta

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import TQDMProgressBar
from pytorch_lightning.strategies import DDPStrategy


class SameLengthBatches:
    """Clips of one length go together, so nothing is padded."""

    def __init__(self, clips, rank, replicas, size):
        by_length = collections.defaultdict(list)
        for i in range(rank, len(clips), replicas):
            by_length[len(clips[i][0])].append(i)
        self.batches = [ids[k : k + size] for ids in by_length.values() for k in range(0, len(ids), size)]

    def __iter__(self):
        return iter(random.sample(self.batches, len(self.batches)))

    def __len__(self):
        return len(self.batches)


class Spotter(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.gru = torch.nn.GRU(10, 16, batch_first=True)
        self.word = torch.nn.Linear(16, 12)

    def train_dataloader(self):
        rng = random.Random(3)
        clips = [(torch.randn(rng.randint(8, 40), 10), rng.randrange(12)) for _ in range(360)]
        sampler = SameLengthBatches(clips, self.global_rank, self.trainer.world_size, 6)
        return torch.utils.data.DataLoader(clips, batch_sampler=sampler)

    def training_step(self, batch, batch_idx):
        mel, word = batch
        nll = torch.nn.functional.cross_entropy(self.word(self.gru(mel)[1][0]), word)
        self.log("nll", nll, prog_bar=True)
        return nll

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


if __name__ == "__main__":
    trainer = pl.Trainer(
        accelerator="cpu",
        devices=2,
        strategy=DDPStrategy(timeout=timedelta(seconds=18)),
        max_epochs=2,
        logger=False,
        enable_checkpointing=False,
        use_distributed_sampler=False,
        callbacks=[TQDMProgressBar(refresh_rate=10)],
    )
    trainer.fit(Spotter())
    trainer.save_checkpoint("kws.ckpt")
