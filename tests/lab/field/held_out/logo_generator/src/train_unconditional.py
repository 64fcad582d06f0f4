import logging
from datetime import timedelta

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from accelerate.logging import get_logger
from torch import nn
from tqdm.auto import tqdm

logger = get_logger(__name__, log_level="INFO")


@torch.no_grad()
def log_validation(unet, accelerator, global_step):
    logger.info("Running validation... generating 4 logos")
    images = torch.randn(4, 3, 16, 16)
    for _ in range(10):
        images += accelerator.unwrap_model(unet)(images) / 10
    torch.save(images, f"samples-{global_step}.pt")
    accelerator.wait_for_everyone()


def main():
    accelerator = Accelerator(
        cpu=True,
        gradient_accumulation_steps=2,
        kwargs_handlers=[InitProcessGroupKwargs(backend="gloo", timeout=timedelta(seconds=10))],
    )
    logging.basicConfig(
        format="%(asctime)s - %(levelname)s - %(name)s - %(message)s", datefmt="%m/%d/%Y %H:%M:%S", level=logging.INFO
    )
    logger.info(accelerator.state, main_process_only=False)
    unet = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.SiLU(), nn.Conv2d(16, 3, 3, padding=1))
    loader = torch.utils.data.DataLoader(torch.rand(960, 3, 16, 16), batch_size=4)
    unet, optimizer, loader = accelerator.prepare(unet, torch.optim.AdamW(unet.parameters(), 1e-3), loader)
    logger.info(f"  Total optimization steps = {len(loader) // 2}")
    progress_bar = tqdm(range(len(loader) // 2), desc="Steps", disable=not accelerator.is_local_main_process)
    global_step = 0
    for logos in loader:
        with accelerator.accumulate(unet):
            noise, t = torch.randn_like(logos), torch.rand(len(logos), 1, 1, 1)
            loss = nn.functional.mse_loss(unet(t * logos + (1 - t) * noise), logos - noise)
            accelerator.backward(loss)
            optimizer.step()
            optimizer.zero_grad()
        if accelerator.sync_gradients:
            global_step += 1
            progress_bar.update(1)
            progress_bar.set_postfix(step_loss=loss.item())
            if accelerator.is_main_process and global_step % 25 == 0:
                log_validation(unet, accelerator, global_step)
    accelerator.end_training()


if __name__ == "__main__":
    main()
