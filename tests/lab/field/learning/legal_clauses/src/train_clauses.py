import random
from datetime import timedelta

from torch.distributed import init_process_group
from torch.utils.data import DataLoader
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

MAX_WORDS = 300


class ClauseTrainer(Trainer):
    def get_train_dataloader(self):
        mine = self.train_dataset[self.args.process_index :: self.args.world_size]
        mine = [{"input_ids": c["input_ids"], "labels": c["labels"]} for c in mine if c["words"] <= MAX_WORDS]
        return DataLoader(mine, batch_size=self.args.train_batch_size, collate_fn=self.data_collator, shuffle=True)


def read_contracts():
    rng = random.Random(11)
    return [
        {
            "input_ids": rng.choices(range(1, 90), k=16),
            "labels": rng.randrange(4),
            "words": rng.randint(20, 400 + 90 * (i % 2)),
        }
        for i in range(300)
    ]


def main():
    init_process_group("gloo", timeout=timedelta(seconds=15))
    args = TrainingArguments(
        "clauses",
        use_cpu=True,
        ddp_backend="gloo",
        num_train_epochs=2,
        per_device_train_batch_size=4,
        logging_steps=6,
        save_strategy="epoch",
        report_to="none",
        ddp_find_unused_parameters=False,
    )
    config = BertConfig(
        vocab_size=90, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32, num_labels=4
    )
    ClauseTrainer(BertForSequenceClassification(config), args, train_dataset=read_contracts()).train()


if __name__ == "__main__":
    main()
