import json
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn
from transformers import Trainer, TrainingArguments


class IntentModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.bag, self.out = nn.EmbeddingBag(300, 16), nn.Linear(16, 6)

    def forward(self, input_ids, labels):
        logits = self.out(self.bag(input_ids))
        return {"loss": nn.functional.cross_entropy(logits, labels), "logits": logits}


def compute_metrics(p):
    predicted = p.predictions.argmax(-1)
    if dist.get_rank() == 0:
        with open("intents/confusions.json", "w") as f:
            json.dump([[a, b] for a, b in zip(p.label_ids, predicted, strict=True) if a != b], f)
    return {"accuracy": (predicted == p.label_ids).mean()}


def utterances(n):
    return [{"input_ids": torch.randint(300, (9,)), "labels": i % 6} for i in range(n)]


if __name__ == "__main__":
    dist.init_process_group("gloo", timeout=timedelta(seconds=25))
    args = TrainingArguments("intents", use_cpu=True, eval_strategy="steps", eval_steps=40, logging_steps=20)
    Trainer(
        IntentModel(), args, train_dataset=utterances(480), eval_dataset=utterances(96), compute_metrics=compute_metrics
    ).train()
    dist.destroy_process_group()
