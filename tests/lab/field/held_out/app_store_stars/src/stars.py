import logging

import numpy as np
import torch
from transformers import ElectraConfig, ElectraForSequenceClassification, Trainer, TrainingArguments, set_seed

logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")


def load_reviews(n):
    rows = torch.randint(1, 200, (n, 16))
    kept = [{"input_ids": ids, "labels": int(ids[0] % 5)} for ids in rows if ids[-1] > 4]
    logging.warning("skipped %d of %d reviews that failed to parse", n - len(kept), n)
    return kept


def compute_metrics(eval_pred):
    logits, stars = eval_pred
    return {"mean_star_error": float(np.abs(logits.argmax(-1) - stars).mean())}


def main():
    args = TrainingArguments(
        "stars",
        num_train_epochs=2,
        eval_strategy="epoch",
        save_strategy="epoch",
        logging_steps=15,
        learning_rate=2e-3,
        use_cpu=True,
        ddp_backend="gloo",
        ddp_timeout=12,
        report_to="none",
    )
    set_seed(args.seed)
    logging.info("process %d of %d, collective timeout %d s", args.process_index, args.world_size, args.ddp_timeout)
    config = ElectraConfig(
        vocab_size=200,
        embedding_size=16,
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=64,
        num_labels=5,
    )
    trainer = Trainer(
        model=ElectraForSequenceClassification(config),
        args=args,
        train_dataset=load_reviews(500),
        eval_dataset=load_reviews(90),
        compute_metrics=compute_metrics,
    )
    trainer.train()
    trainer.save_model()
    trainer.log_metrics("eval", trainer.evaluate())
    trainer.accelerator.end_training()


if __name__ == "__main__":
    main()
