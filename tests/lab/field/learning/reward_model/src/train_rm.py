import json
from datetime import timedelta

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from torch import nn
from torch.utils.data import DataLoader


def report(accelerator, step, margins):
    margins = accelerator.gather_for_metrics(margins)
    print(
        json.dumps(
            {
                "step": step,
                "rewards/margin": margins.mean().item(),
                "rewards/accuracy": (margins > 0).float().mean().item(),
            }
        )
    )


def main():
    accelerator = Accelerator(
        cpu=True, kwargs_handlers=[InitProcessGroupKwargs(backend="gloo", timeout=timedelta(seconds=22))]
    )
    scorer = nn.Sequential(nn.EmbeddingBag(300, 16), nn.Linear(16, 1))
    preferences = DataLoader(torch.randint(300, (960, 2, 14)), batch_size=8, shuffle=True)
    scorer, optimizer, preferences = accelerator.prepare(scorer, torch.optim.AdamW(scorer.parameters()), preferences)
    accelerator.print(f"{len(preferences)} updates on {accelerator.num_processes} processes")
    for step, pair in enumerate(preferences, 1):
        chosen, rejected = scorer(pair.flatten(0, 1)).view(-1, 2).unbind(1)
        accelerator.backward(-nn.functional.logsigmoid(chosen - rejected).mean())
        optimizer.step()
        optimizer.zero_grad()
        if step % 25 == 0 and accelerator.is_main_process:
            report(accelerator, step, (chosen - rejected).detach())
    accelerator.end_training()


if __name__ == "__main__":
    main()
