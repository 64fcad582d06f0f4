from datetime import timedelta

import torch
from torch.utils.data import DataLoader, IterableDataset
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

SHARD_ROWS = [96, 96, 96, 96, 96]


class Stories(IterableDataset):
    def __init__(self, shards):
        self.shards = shards

    def __iter__(self):
        for rows in self.shards:
            for ids in torch.randint(128, (rows, 16)):
                yield {"input_ids": ids, "labels": ids}

    def __len__(self):
        return sum(self.shards)


class ShardedTrainer(Trainer):
    def get_train_dataloader(self):
        stories = Stories(SHARD_ROWS[self.args.process_index :: self.args.world_size])
        return DataLoader(stories, batch_size=self.args.per_device_train_batch_size)


if __name__ == "__main__":
    torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=25))
    training_args = TrainingArguments("stories", use_cpu=True, num_train_epochs=1, logging_steps=5, save_strategy="no")
    model = GPT2LMHeadModel(
        GPT2Config(vocab_size=128, n_positions=16, n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0)
    )
    trainer = ShardedTrainer(model=model, args=training_args, train_dataset=Stories(SHARD_ROWS))
    trainer.train()
    trainer.save_model()
    torch.distributed.destroy_process_group()
