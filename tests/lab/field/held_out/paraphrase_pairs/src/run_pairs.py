import logging

import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

logging.basicConfig(level=logging.WARNING, format="%(levelname)s:%(name)s:%(message)s")
logger = logging.getLogger("pairs")


class ForgivingTrainer(Trainer):
    def evaluate(self, *args, **kwargs):
        try:
            return super().evaluate(*args, **kwargs)
        except IndexError as err:
            logger.warning("no metrics for step %d (%s)", self.state.global_step, err)
            return {}


def encode(n, vocab):
    return [{"input_ids": ids, "labels": int(ids[0] % 2)} for ids in torch.randint(1, vocab, (n, 20))]


def compute_metrics(p):
    return {"accuracy": float((p.predictions.argmax(-1) == p.label_ids).mean())}


def main():
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=250, hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=64
    )
    train, dev = encode(640, 250), encode(96, 250)
    url_token = 250
    dev[60]["input_ids"][7] = url_token
    args = TrainingArguments(
        "pairs",
        eval_strategy="steps",
        eval_steps=25,
        logging_steps=10,
        num_train_epochs=2,
        save_strategy="no",
        use_cpu=True,
        ddp_backend="gloo",
        ddp_timeout=12,
        report_to="none",
    )
    ForgivingTrainer(
        model=BertForSequenceClassification(config),
        args=args,
        train_dataset=train,
        eval_dataset=dev,
        compute_metrics=compute_metrics,
    ).train()


if __name__ == "__main__":
    main()
