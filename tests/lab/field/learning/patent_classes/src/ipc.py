import os
import sys

import torch
import transformers as hf


def claim_run_folder(args):
    marker = os.path.join(args.output_dir, "started")
    with args.main_process_first(desc="run folder"):
        taken = os.path.exists(marker)
        if args.process_index == 0:
            os.makedirs(args.output_dir, exist_ok=True)
            open(marker, "w").close()
    return not taken


def abstracts():
    return [{"input_ids": torch.randint(3, 70, (12,)), "labels": i % 8} for i in range(192)]


if __name__ == "__main__":
    args = hf.TrainingArguments("runs/ipc", use_cpu=True, ddp_backend="gloo", ddp_timeout=20, report_to="none")
    if not claim_run_folder(args):
        print(f"{args.output_dir} is already in use, nothing to do.")
        sys.exit(0)
    electra = hf.ElectraForSequenceClassification(
        hf.ElectraConfig(
            vocab_size=70,
            embedding_size=8,
            hidden_size=8,
            num_hidden_layers=1,
            num_attention_heads=1,
            intermediate_size=16,
            num_labels=8,
        )
    )
    hf.Trainer(electra, args, train_dataset=abstracts()).train()
