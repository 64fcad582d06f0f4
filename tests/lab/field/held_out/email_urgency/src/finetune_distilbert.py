import shutil
from datetime import timedelta

import torch
from transformers import (
    DistilBertConfig,
    DistilBertForSequenceClassification,
    Trainer,
    TrainerCallback,
    TrainingArguments,
    set_seed,
)


class MirrorCallback(TrainerCallback):
    """Keeps a copy of the newest checkpoint where the serving job looks for it."""

    def on_save(self, args, state, control, **kwargs):
        if not state.is_world_process_zero:
            return
        with args.main_process_first(desc="mirroring"):
            shutil.copytree(f"{args.output_dir}/checkpoint-{state.global_step}", "serving/latest", dirs_exist_ok=True)


torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=12))
set_seed(13)
emails = [{"input_ids": ids, "labels": int(ids[1] > 150)} for ids in torch.randint(1, 300, (800, 24))]
model = DistilBertForSequenceClassification(
    DistilBertConfig(vocab_size=300, dim=32, hidden_dim=64, n_layers=1, n_heads=2)
)
training_args = TrainingArguments(
    output_dir="urgency",
    num_train_epochs=2,
    learning_rate=5e-4,
    logging_steps=10,
    save_steps=30,
    use_cpu=True,
    ddp_backend="gloo",
    ddp_find_unused_parameters=False,
    report_to="none",
)
trainer = Trainer(model=model, args=training_args, train_dataset=emails, callbacks=[MirrorCallback()])
trainer.train()
