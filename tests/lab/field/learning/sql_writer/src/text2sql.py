from datetime import timedelta

import torch
from transformers import Seq2SeqTrainer, Seq2SeqTrainingArguments, T5Config, T5ForConditionalGeneration


def pairs(k):
    return [{"input_ids": torch.randint(2, 60, (10,)), "labels": torch.randint(2, 60, (6,))} for _ in range(k)]


def finetune():
    t5 = T5ForConditionalGeneration(
        T5Config(vocab_size=60, d_model=16, d_kv=8, d_ff=32, num_layers=1, num_heads=2, decoder_start_token_id=0)
    )
    hp = Seq2SeqTrainingArguments(
        "t5-sql",
        use_cpu=True,
        ddp_backend="gloo",
        num_train_epochs=1,
        logging_steps=5,
        save_strategy="no",
        log_level="info",
        report_to="none",
    )
    s2s = Seq2SeqTrainer(model=t5, args=hp, train_dataset=pairs(240), eval_dataset=pairs(48))
    outcome = s2s.train()
    if s2s.is_world_process_zero():
        s2s.log_metrics("train", outcome.metrics)
        s2s.log_metrics("eval", s2s.evaluate())
    torch.distributed.barrier()


if __name__ == "__main__":
    torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=15))
    finetune()
