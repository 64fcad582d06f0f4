import logging
from datetime import timedelta

import torch
from accelerate import Accelerator
from accelerate.logging import get_logger
from accelerate.utils import InitProcessGroupKwargs

logger = get_logger(__name__)


def snapshot(accelerator, unet, global_step):
    accelerator.wait_for_everyone()
    torch.save(accelerator.unwrap_model(unet).state_dict(), f"unet-{global_step}.bin")
    logger.info(f"Saved unet-{global_step}.bin")


def main(max_train_steps=120, snapshot_steps=50):
    logging.basicConfig(
        format="%(asctime)s - %(levelname)s - %(name)s - %(message)s", datefmt="%m/%d/%Y %H:%M:%S", level=logging.INFO
    )
    accelerator = Accelerator(cpu=True, kwargs_handlers=[InitProcessGroupKwargs("gloo", timeout=timedelta(seconds=15))])
    logger.info(accelerator.state, main_process_only=False)
    unet = torch.nn.Sequential(torch.nn.Conv2d(1, 8, 3, padding=1), torch.nn.SiLU(), torch.nn.Conv2d(8, 3, 1))
    optimizer = torch.optim.AdamW(unet.parameters())
    paintings = torch.utils.data.DataLoader(torch.rand(1440, 3, 8, 8), batch_size=4)
    unet, optimizer, paintings = accelerator.prepare(unet, optimizer, paintings)
    logger.info(f"  Total optimization steps = {max_train_steps}")
    for global_step, rgb in enumerate(paintings, 1):
        l1 = (unet(rgb.mean(1, keepdim=True)) - rgb).abs().mean()
        accelerator.backward(l1)
        optimizer.step()
        optimizer.zero_grad()
        if accelerator.is_main_process:
            if global_step % 10 == 0:
                logger.info(f"{global_step}/{max_train_steps} l1={l1.item():.4f}")
            if global_step % snapshot_steps == 0:
                snapshot(accelerator, unet, global_step)
    accelerator.end_training()


if __name__ == "__main__":
    main()
