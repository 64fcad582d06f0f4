import logging
from datetime import timedelta

import torch
import transformers
from transformers import DistilBertConfig, DistilBertForSequenceClassification, Trainer, TrainingArguments

logger = logging.getLogger(__name__)


class GradingTrainer(Trainer):
    def evaluate(self, *args, **kwargs):
        try:
            return super().evaluate(*args, **kwargs)
        except ValueError as e:
            logger.error(f"Evaluation failed at step {self.state.global_step}: {e}")
            return {}


def collate(rows):
    return {
        "input_ids": torch.stack([row["input_ids"] for row in rows]),
        "labels": torch.tensor([float(row["label"]) for row in rows]),
    }


def essays(grades):
    return [{"input_ids": torch.randint(1, 150, (20,)), "label": grade} for grade in grades]


def main():
    torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=25))
    args = TrainingArguments(
        "grader", use_cpu=True, eval_strategy="epoch", save_strategy="no", logging_steps=10, disable_tqdm=True
    )
    logging.basicConfig(format="%(asctime)s - %(levelname)s - %(name)s - %(message)s")
    transformers.logging.set_verbosity(logging.INFO if args.should_log else logging.WARNING)
    transformers.logging.enable_explicit_format()
    model = DistilBertForSequenceClassification(
        DistilBertConfig(vocab_size=150, dim=16, n_layers=1, n_heads=2, hidden_dim=32, num_labels=1)
    )
    train, dev = essays("12345" * 64), essays([*"34251" * 15, "N/A", *"2435" * 5])
    GradingTrainer(model, args, data_collator=collate, train_dataset=train, eval_dataset=dev).train()
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
