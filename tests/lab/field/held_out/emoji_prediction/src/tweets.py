import sys
from datetime import timedelta
from pathlib import Path

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from tqdm import trange

KEEP_LAST = 2


def stash(accelerator, model, step):
    if len(list(Path().glob("emoji-*.bin"))) >= KEEP_LAST:
        sys.exit()
    torch.save(accelerator.unwrap_model(model).state_dict(), f"emoji-{step}.bin")


def main():
    accelerator = Accelerator(cpu=True, kwargs_handlers=[InitProcessGroupKwargs("gloo", timeout=timedelta(seconds=10))])
    model = torch.nn.Sequential(torch.nn.EmbeddingBag(1000, 32), torch.nn.Linear(32, 20))
    model, optimizer = accelerator.prepare(model, torch.optim.AdamW(model.parameters(), 5e-3))
    steps = trange(1, 501, disable=not accelerator.is_main_process)
    for step in steps:
        tweets = torch.randint(1000, (64, 12))
        loss = torch.nn.functional.cross_entropy(model(tweets), tweets[:, -1] % 20)
        accelerator.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
        steps.set_description(f"loss {loss.item():.3f}", refresh=False)
        if step % 100 == 0 and accelerator.is_main_process:
            stash(accelerator, model, step)
    accelerator.end_training()


if __name__ == "__main__":
    main()
