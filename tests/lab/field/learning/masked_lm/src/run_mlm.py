from datetime import timedelta

import torch
from transformers import BertConfig, BertForMaskedLM, Trainer, TrainingArguments


def masked(ids):
    hide = torch.arange(len(ids)) % 7 == 3
    return {"input_ids": ids.masked_fill(hide, 1), "labels": ids.masked_fill(~hide, -100)}


def export(trainer):
    with trainer.args.main_process_first(desc="export"):
        torch.save(trainer.model.bert.state_dict(), f"{trainer.args.output_dir}/encoder.pt")


def main():
    torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=25))
    training_args = TrainingArguments("mlm", use_cpu=True, max_steps=40, logging_steps=10, save_strategy="no")
    config = BertConfig(
        vocab_size=180, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32
    )
    corpus = [masked(ids) for ids in torch.randint(2, 180, (400, 21))]
    trainer = Trainer(model=BertForMaskedLM(config), args=training_args, train_dataset=corpus)
    train_result = trainer.train()
    trainer.log_metrics("train", train_result.metrics)
    if trainer.is_world_process_zero():
        export(trainer)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
