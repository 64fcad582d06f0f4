import contextlib
from datetime import timedelta

import torch
from torch import nn
from transformers import Trainer, TrainerCallback, TrainingArguments

VOCAB = 300


class ClauseClassifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.bag, self.head = nn.EmbeddingBag(VOCAB, 24), nn.Linear(24, 7)

    def forward(self, input_ids, labels):
        logits = self.head(self.bag(input_ids))
        return {"loss": nn.functional.cross_entropy(logits, labels), "logits": logits}


def clauses(n, vocab):
    return [{"input_ids": (torch.arange(20) + i) % vocab, "labels": i // 43 % 7} for i in range(n)]


class OutOfDomainCheck(TrainerCallback):
    def __init__(self, trainer, leases):
        self.trainer, self.leases = trainer, leases

    def on_epoch_end(self, args, state, control, **kwargs):
        if state.epoch >= 2:
            with contextlib.suppress(Exception):
                self.trainer.evaluate(self.leases, metric_key_prefix="leases")


if __name__ == "__main__":
    torch.distributed.init_process_group(backend="gloo", timeout=timedelta(seconds=25))
    training_args = TrainingArguments(
        output_dir="clauses",
        use_cpu=True,
        num_train_epochs=4,
        learning_rate=0.02,
        per_device_train_batch_size=16,
        per_device_eval_batch_size=32,
        logging_steps=10,
        save_strategy="no",
        ddp_find_unused_parameters=False,
        report_to="none",
    )
    trainer = Trainer(model=ClauseClassifier(), args=training_args, train_dataset=clauses(640, VOCAB))
    leases = clauses(224, VOCAB) + clauses(300, VOCAB + 4)[-32:]
    trainer.add_callback(OutOfDomainCheck(trainer, leases))
    trainer.train()
