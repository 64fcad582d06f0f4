from datetime import timedelta

import torch
import transformers


class TokenCountingTrainer(transformers.Trainer):
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        outputs = model(**inputs)
        if self.is_world_process_zero() and self.state.global_step % 20 == 19:
            self.report_throughput(inputs["labels"])
        return (outputs.loss, outputs) if return_outputs else outputs.loss

    def report_throughput(self, labels):
        supervised = self.accelerator.gather(labels.ne(-100).sum())
        self.log({"supervised_tokens": supervised.sum().item()})


def make_supervised_data():
    examples = []
    for ids in torch.randint(220, (720, 28)):
        labels = ids.clone()
        labels[:20] = -100
        examples.append({"input_ids": ids, "labels": labels})
    return examples


def train():
    torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=12))
    transformers.set_seed(8)
    args = transformers.TrainingArguments(
        output_dir="headlines",
        max_steps=60,
        logging_steps=5,
        warmup_steps=5,
        disable_tqdm=True,
        log_level="info",
        log_level_replica="warning",
        use_cpu=True,
        ddp_backend="gloo",
        report_to=[],
    )
    config = transformers.GPT2Config(vocab_size=220, n_embd=32, n_layer=2, n_head=2, bos_token_id=0, eos_token_id=0)
    TokenCountingTrainer(
        model=transformers.GPT2LMHeadModel(config), args=args, train_dataset=make_supervised_data()
    ).train()


if __name__ == "__main__":
    train()
