from datetime import timedelta

import torch
import torch.distributed as dist
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainerCallback, TrainingArguments


class SampleAnswers(TrainerCallback):
    def __init__(self, prompts):
        self.prompts = prompts

    def on_epoch_end(self, args, state, control, model=None, **kwargs):
        if state.is_world_process_zero:
            with open(f"{args.output_dir}/samples-{state.global_step}.txt", "w") as out:
                for prompt in self.prompts:
                    answer = model.generate(
                        prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=100, pad_token_id=0
                    )
                    print(answer[0].tolist(), file=out)


def train():
    dist.init_process_group("gloo", timeout=timedelta(seconds=22))
    args = TrainingArguments("sft", use_cpu=True, num_train_epochs=3, logging_steps=5, save_strategy="no")
    config = LlamaConfig(
        vocab_size=256, hidden_size=16, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2
    )
    dialogues = [{"input_ids": ids, "labels": ids} for ids in torch.randint(3, 256, (320, 24))]
    callback = SampleAnswers(torch.randint(3, 256, (2000, 1, 8)))
    Trainer(LlamaForCausalLM(config), args, train_dataset=dialogues, callbacks=[callback]).train()
    dist.destroy_process_group()


if __name__ == "__main__":
    train()
