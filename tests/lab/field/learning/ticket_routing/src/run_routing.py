import json
import logging
import sys
from datetime import timedelta
from pathlib import Path

import torch
import transformers
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

logger = logging.getLogger("routing")
QUEUES = ["billing", "login", "shipping", "other"]


def tickets(n):
    return [{"input_ids": torch.randint(20, (12,)) + 20 * (i % 4), "labels": i % 4} for i in range(n)]


def write_label_map(args):
    with args.main_process_first(desc="label map"):
        Path(args.output_dir, "queues.json").write_text(json.dumps(QUEUES))


def main():
    torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=25))
    args = TrainingArguments(
        output_dir="router",
        use_cpu=True,
        num_train_epochs=2,
        learning_rate=2e-3,
        logging_steps=8,
        save_strategy="no",
        disable_tqdm=True,
        log_level="info",
        report_to=[],
    )
    logging.basicConfig(stream=sys.stdout, format="%(asctime)s - %(levelname)s - %(name)s - %(message)s")
    transformers.utils.logging.enable_explicit_format()
    logger.warning("Process rank: %d, device: %s", args.process_index, args.device)
    config = BertConfig(
        vocab_size=80, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32, num_labels=4
    )
    trainer = Trainer(BertForSequenceClassification(config), args, train_dataset=tickets(256), eval_dataset=tickets(64))
    trainer.train()
    trainer.save_model()
    if trainer.is_world_process_zero():
        write_label_map(args)
    trainer.log_metrics("eval", trainer.evaluate())


if __name__ == "__main__":
    main()
