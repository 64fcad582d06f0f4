import time
from datetime import timedelta
from pathlib import Path

import torch
from transformers import RobertaConfig, RobertaForMaskedLM, Trainer, TrainerCallback, TrainingArguments

LINK_BYTES_PER_S = 4096


class Archiver(TrainerCallback):
    def on_save(self, args, state, control, **kwargs):
        if state.is_world_process_zero:
            Path("archive").mkdir(exist_ok=True)
            for file in Path(args.output_dir, f"checkpoint-{state.global_step}").iterdir():
                payload = file.read_bytes()
                Path("archive", file.name).write_bytes(payload)
                time.sleep(len(payload) / LINK_BYTES_PER_S)


def mask_tokens(notes):
    ids = torch.stack([note["input_ids"] for note in notes])
    hidden = torch.rand(ids.shape) < 0.15
    return {"input_ids": ids.masked_fill(hidden, 4), "labels": ids.masked_fill(~hidden, -100)}


if __name__ == "__main__":
    torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=12))
    config = RobertaConfig(
        vocab_size=300, hidden_size=32, num_hidden_layers=1, num_attention_heads=4, intermediate_size=64
    )
    Trainer(
        model=RobertaForMaskedLM(config),
        args=TrainingArguments(
            "notes-mlm",
            max_steps=100,
            save_steps=40,
            logging_steps=20,
            use_cpu=True,
            ddp_backend="gloo",
            ddp_timeout=12,
            report_to="none",
        ),
        train_dataset=[{"input_ids": ids} for ids in torch.randint(5, 300, (900, 32))],
        data_collator=mask_tokens,
        callbacks=[Archiver()],
    ).train()
