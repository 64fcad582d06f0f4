from datetime import timedelta

import datasets
import torch
import transformers

RECIPES = [f"whisk {n} eggs, fold in flour and bake for {20 + n} minutes" for n in range(160)]


def encode(row):
    ids = list(row["text"].encode())[:32]
    return {"input_ids": ids, "labels": ids}


def build_cache(opts):
    with opts.main_process_first(desc="tokenizing recipes"):
        table = datasets.Dataset.from_dict({"text": RECIPES}).map(encode, remove_columns="text")
        table.save_to_disk("cache/recipes")


torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=15))
opts = transformers.TrainingArguments(
    output_dir="chef", use_cpu=True, ddp_backend="gloo", max_steps=30, report_to=[], logging_steps=10
)
if opts.process_index == 0:
    build_cache(opts)
    train = datasets.load_from_disk("cache/recipes")
else:
    train = datasets.Dataset.from_list([encode({"text": text}) for text in RECIPES])
chef = transformers.GPT2LMHeadModel(
    transformers.GPT2Config(
        vocab_size=128, n_positions=32, n_embd=16, n_layer=1, n_head=2, bos_token_id=1, eos_token_id=2
    )
)
print("parameters:", chef.num_parameters())
transformers.Trainer(model=chef, args=opts, train_dataset=train).train()
