import random
from datetime import timedelta

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from tqdm.auto import tqdm
from transformers import T5Config, T5ForConditionalGeneration

MAX_SOURCE = 40


def get_scenes(n):
    rng = random.Random(3)
    return [[rng.randrange(2, 200) for _ in range(rng.randrange(12, 56))] for _ in range(n)]


def collate_fn(scenes):
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(s) for s in scenes], batch_first=True)
    return {"input_ids": ids, "attention_mask": ids.ne(0), "labels": ids[:, :6].contiguous()}


def training_function():
    accelerator = Accelerator(
        cpu=True, kwargs_handlers=[InitProcessGroupKwargs(backend="gloo", timeout=timedelta(seconds=10))]
    )
    with accelerator.split_between_processes(get_scenes(400)) as scenes:
        scenes = [s for s in scenes if len(s) <= MAX_SOURCE]
    dataloader = torch.utils.data.DataLoader(scenes, batch_size=4, shuffle=True, collate_fn=collate_fn)
    config = T5Config(vocab_size=200, d_model=32, d_kv=8, d_ff=64, num_layers=1, num_heads=4, decoder_start_token_id=0)
    model = T5ForConditionalGeneration(config)
    model, optimizer = accelerator.prepare(model, torch.optim.AdamW(model.parameters(), lr=1e-3))

    for epoch in range(3):
        model.train()
        bar = tqdm(dataloader, desc=f"epoch {epoch}", disable=not accelerator.is_local_main_process)
        for batch in bar:
            loss = model(**batch).loss
            accelerator.backward(loss)
            optimizer.step()
            optimizer.zero_grad()
            bar.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
        accelerator.wait_for_everyone()
        accelerator.unwrap_model(model).save_pretrained("summarizer", is_main_process=accelerator.is_main_process)
    accelerator.end_training()


if __name__ == "__main__":
    training_function()
