import math
from datetime import timedelta

import torch
import transformers as tf


def tunes(count):
    intervals = torch.randint(-2, 3, (count, 24))
    return [{"input_ids": notes, "labels": notes} for notes in (60 + intervals.cumsum(1)).clamp(0, 127)]


class BestPerplexity(tf.TrainerCallback):
    best = math.inf

    def on_step_end(self, args, state, control, **kwargs):
        if state.is_world_process_zero and state.global_step % 35 == 0:
            control.should_evaluate = True

    def on_evaluate(self, args, state, control, metrics, **kwargs):
        self.best = min(self.best, math.exp(metrics["eval_loss"]))
        print(f"best perplexity so far {self.best:.2f}")


torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=25))
tf.set_seed(440)
llama = tf.LlamaConfig(vocab_size=128, hidden_size=16, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2)
trainer = tf.Trainer(
    model=tf.LlamaForCausalLM(llama),
    args=tf.TrainingArguments(
        "folk-lm",
        use_cpu=True,
        max_steps=100,
        learning_rate=3e-3,
        logging_steps=15,
        save_strategy="no",
        ddp_find_unused_parameters=False,
        report_to="none",
    ),
    train_dataset=tunes(400),
    eval_dataset=tunes(64),
    callbacks=[BestPerplexity()],
)
trainer.train()
trainer.save_model()
