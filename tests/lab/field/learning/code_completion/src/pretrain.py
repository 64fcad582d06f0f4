from datetime import timedelta

import torch
import torch.distributed as dist
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

CONTEXT = 16
TOKENS_PER_REPO = [2100, 2900, 1500, 2400, 1800, 2650]


class PackedRepos(torch.utils.data.IterableDataset):
    def __init__(self, repos):
        self.repos = repos

    def __iter__(self):
        for size in self.repos:
            tokens = torch.randint(96, (size,))
            for block in tokens.unfold(0, CONTEXT, CONTEXT):
                yield {"input_ids": block, "labels": block}


class PreShardedTrainer(Trainer):
    def get_train_dataloader(self):
        return torch.utils.data.DataLoader(self.train_dataset, batch_size=self.args.per_device_train_batch_size)


def main():
    dist.init_process_group("gloo", timeout=timedelta(seconds=25))
    args = TrainingArguments(
        "tiny-coder",
        use_cpu=True,
        per_device_train_batch_size=8,
        max_steps=150,
        logging_steps=10,
        save_strategy="epoch",
        ddp_find_unused_parameters=False,
        report_to="none",
    )
    config = GPT2Config(
        vocab_size=96, n_positions=CONTEXT, n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0
    )
    data = PackedRepos(TOKENS_PER_REPO[args.process_index :: args.world_size])
    PreShardedTrainer(model=GPT2LMHeadModel(config), args=args, train_dataset=data).train()


if __name__ == "__main__":
    main()
