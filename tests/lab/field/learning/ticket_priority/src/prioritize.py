import traceback
from datetime import timedelta

import torch
from transformers import Trainer, TrainerCallback, TrainingArguments

LEVELS = ["low", "normal", "high"]


class Bag(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.bag = torch.nn.EmbeddingBag(300, len(LEVELS))

    def forward(self, tokens, labels):
        logits = self.bag(tokens)
        return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}


def collate(tickets):
    return {
        "tokens": torch.stack([t["tokens"] for t in tickets]),
        "labels": torch.tensor([LEVELS.index(t["level"]) for t in tickets]),
    }


def tickets(n):
    return [{"tokens": torch.randint(300, (20,)), "level": LEVELS[i % 3]} for i in range(n)]


class LastWeek(TrainerCallback):
    def __init__(self):
        self.queue = tickets(96)
        self.queue[67]["level"] = "urgent"

    def on_step_end(self, args, state, control, **kwargs):
        if state.global_step % 25:
            return
        try:
            trainer.evaluate(self.queue, metric_key_prefix="last_week")
        except ValueError:
            traceback.print_exc()


torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=15))
settings = TrainingArguments(
    "prio",
    use_cpu=True,
    ddp_backend="gloo",
    max_steps=80,
    logging_steps=10,
    disable_tqdm=True,
    remove_unused_columns=False,
    report_to="none",
    ddp_find_unused_parameters=False,
)
trainer = Trainer(Bag(), settings, data_collator=collate, train_dataset=tickets(800), callbacks=[LastWeek()])
trainer.train()
