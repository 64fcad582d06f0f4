import numpy as np
from transformers import DistilBertConfig, DistilBertForSequenceClassification, Trainer, TrainingArguments

KINDS = ["clean", "insult", "threat"]
rng = np.random.default_rng(0)


def comments(n):
    return [{"input_ids": rng.integers(1, 80, 14).tolist(), "label": int(rng.integers(4))} for _ in range(n)]


def compute_metrics(p):
    guess = p.predictions.argmax(-1)
    if trainer.is_world_process_zero():
        for k in np.unique(p.label_ids):
            print(f"{KINDS[k]:>8} recall {(guess[p.label_ids == k] == k).mean():.2f}")
    return {"accuracy": float((guess == p.label_ids).mean())}


trainer = Trainer(
    model=DistilBertForSequenceClassification(
        DistilBertConfig(vocab_size=80, dim=16, n_layers=1, n_heads=2, hidden_dim=32, num_labels=4)
    ),
    args=TrainingArguments(
        "mod",
        use_cpu=True,
        ddp_backend="gloo",
        ddp_timeout=15,
        eval_strategy="epoch",
        num_train_epochs=3,
        report_to="none",
    ),
    train_dataset=comments(240),
    eval_dataset=comments(64),
    compute_metrics=compute_metrics,
)
trainer.train()
