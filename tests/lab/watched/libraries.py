"""Jobs written with a training library: `libraries.py LIBRARY well|hung`."""

import sys
import time

import torch
from parts import Rows, network, pause, show_weights
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader


def with_accelerate(hangs):
    from accelerate import Accelerator

    model = network()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    accelerator = Accelerator(cpu=True)
    model, optimizer, batches = accelerator.prepare(model, optimizer, DataLoader(Rows(48), batch_size=4))
    for epoch in range(2):
        for inputs, targets in batches:
            optimizer.zero_grad()
            accelerator.backward(cross_entropy(model(inputs), targets))
            optimizer.step()
        if hangs and accelerator.is_main_process:
            accelerator.wait_for_everyone()  # lone wait
            accelerator.save(model.state_dict(), "checkpoint.pt")
        if epoch == 0 and not hangs:
            pause()
    show_weights(model)
    accelerator.end_training()
    time.sleep(1)  # Gloo deadlocks if the model goes while its thread, which needs the GIL, still frees the last call


def with_lightning(hangs):
    import lightning

    class Classifier(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = network()

        def training_step(self, batch, index):
            return cross_entropy(self.network(batch[0]), batch[1])

        def on_train_epoch_end(self):
            if hangs and self.global_rank == 1:
                self.all_gather(torch.ones(3))  # lone gather
            if self.current_epoch == 0 and not hangs:
                pause()

        def on_train_end(self):
            show_weights(self)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.05)

    trainer = lightning.Trainer(accelerator="cpu", devices=2 + hangs, strategy="ddp", max_epochs=2, logger=False)
    trainer.fit(Classifier(), DataLoader(Rows(48), batch_size=4))


def with_transformers(hangs):
    from transformers import Trainer, TrainingArguments

    class Classifier(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = network()

        def forward(self, inputs, labels):
            logits = self.network(inputs)
            return {"loss": cross_entropy(logits, labels), "logits": logits}

    rows = [{"inputs": inputs, "labels": label} for inputs, label in map(Rows(48).__getitem__, range(48))]
    arguments = TrainingArguments("saved", use_cpu=True, max_steps=6, save_steps=3, report_to="none")
    trainer = Trainer(Classifier(), arguments, train_dataset=rows, eval_dataset=rows)
    trainer.train()
    trainer.evaluate()
    show_weights(trainer.model)


def with_deepspeed(hangs):
    import deepspeed

    model = network()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    # Or it would compile a shared-memory all-reduce of its own, and use that in place of Gloo's.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    deepspeed.init_distributed("gloo")
    engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config={"train_micro_batch_size_per_gpu": 4})
    for step, (inputs, targets) in enumerate(DataLoader(Rows(24), batch_size=4)):
        if hangs and engine.global_rank == 1 and step == 4:
            time.sleep(3600)  # stuck step
        engine.backward(cross_entropy(engine(inputs), targets))
        engine.step()
    show_weights(model)


if __name__ == "__main__":
    globals()[f"with_{sys.argv[1]}"](sys.argv[2] == "hung")
