import random

import torch
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

BLOCK = 32


class PackedPosts(torch.utils.data.Dataset):
    def __init__(self, dumps):
        tokens = []
        for dump in dumps:
            rng = random.Random(dump)
            for _ in range(60):
                tokens += [rng.randrange(3, 256) for _ in range(int(rng.expovariate(1 / 45)))] + [2]
        self.blocks = torch.tensor(tokens[: len(tokens) // BLOCK * BLOCK]).view(-1, BLOCK)

    def __len__(self):
        return len(self.blocks)

    def __getitem__(self, i):
        return {"input_ids": self.blocks[i], "labels": self.blocks[i]}


class ShardedTrainer(Trainer):
    def get_train_dataloader(self):
        # each process already holds its own dumps
        return torch.utils.data.DataLoader(self.train_dataset, batch_size=self.args.train_batch_size, shuffle=True)


def main():
    args = TrainingArguments(
        "out",
        use_cpu=True,
        ddp_backend="gloo",
        ddp_timeout=12,
        num_train_epochs=2,
        per_device_train_batch_size=8,
        logging_steps=10,
        learning_rate=1e-3,
        save_strategy="no",
        report_to=[],
    )
    dumps = [f"posts-2021-{month:02d}" for month in range(1, 7)]
    dataset = PackedPosts(dumps[args.process_index :: args.world_size])
    config = LlamaConfig(
        vocab_size=256, hidden_size=32, intermediate_size=64, num_hidden_layers=2, num_attention_heads=4
    )
    trainer = ShardedTrainer(model=LlamaForCausalLM(config), args=args, train_dataset=dataset)
    result = trainer.train()
    trainer.save_model()
    trainer.log_metrics("train", result.metrics)


if __name__ == "__main__":
    main()
