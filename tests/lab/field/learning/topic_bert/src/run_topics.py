from datetime import timedelta

import torch
import torch.distributed as dist
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainerCallback, TrainingArguments


class ExportHeadCallback(TrainerCallback):
    def on_save(self, args, state, control, model=None, **kwargs):
        if not state.is_world_process_zero:
            return
        torch.save(model.classifier.state_dict(), f"{args.output_dir}/head-{state.global_step}.pt")
        dist.barrier()


def main():
    dist.init_process_group("gloo", timeout=timedelta(seconds=25))
    args = TrainingArguments(
        "topics", use_cpu=True, num_train_epochs=2, logging_steps=10, save_steps=30, ddp_find_unused_parameters=False
    )
    config = BertConfig(
        vocab_size=200, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32, num_labels=4
    )
    news = [{"input_ids": torch.randint(1, 200, (12,)), "labels": i % 4} for i in range(400)]
    trainer = Trainer(BertForSequenceClassification(config), args, train_dataset=news, callbacks=[ExportHeadCallback()])
    trainer.train()
    trainer.save_model()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
