from datetime import timedelta

import torch
import torch.nn.functional as F
from accelerate import Accelerator, InitProcessGroupKwargs
from torch import nn
from torch.utils.data import DataLoader
from tqdm.auto import tqdm


def main():
    kwargs = InitProcessGroupKwargs(backend="gloo", timeout=timedelta(seconds=25))
    accelerator = Accelerator(cpu=True, kwargs_handlers=[kwargs])
    unet = nn.Sequential(nn.Conv2d(1, 8, 3, padding=1), nn.GroupNorm(2, 8), nn.SiLU(), nn.Conv2d(8, 1, 3, padding=1))
    optimizer = torch.optim.AdamW(unet.parameters(), lr=1e-3)
    unet, optimizer, dataloader = accelerator.prepare(unet, optimizer, DataLoader(torch.rand(320, 1, 8, 8), 8))
    progress_bar = tqdm(range(100), desc="Steps", disable=not accelerator.is_local_main_process)
    global_step = 0
    for _ in range(5):
        for clean_images in dataloader:
            noise, alpha = torch.randn_like(clean_images), torch.rand(len(clean_images), 1, 1, 1)
            loss = F.mse_loss(unet(alpha.sqrt() * clean_images + (1 - alpha).sqrt() * noise), noise)
            avg_loss = accelerator.gather(loss.detach().repeat(8)).mean()
            accelerator.backward(loss)
            optimizer.step()
            optimizer.zero_grad()
            global_step += 1
            progress_bar.update(1)
            progress_bar.set_postfix(step_loss=avg_loss.item())
            if accelerator.is_main_process and global_step % 50 == 0:
                accelerator.wait_for_everyone()
                accelerator.save(accelerator.unwrap_model(unet).state_dict(), f"unet-{global_step}.pt")
    accelerator.end_training()


if __name__ == "__main__":
    main()
