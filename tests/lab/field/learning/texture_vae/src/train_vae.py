import logging
from datetime import timedelta

import torch
from accelerate import Accelerator
from accelerate.logging import get_logger
from torch import nn

logger = get_logger(__name__)


class PatchVAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.enc, self.dec = nn.Linear(64, 16), nn.Linear(8, 64)

    def forward(self, patch):
        mu, logvar = self.enc(patch).chunk(2, dim=1)
        z = mu + torch.randn_like(mu) * (0.5 * logvar).exp()
        kl = 0.5 * (mu**2 + logvar.exp() - logvar - 1).mean()
        return (self.dec(z) - patch).square().mean() + 0.1 * kl


def publish(accelerator, vae, global_step):
    accelerator.wait_for_everyone()
    accelerator.save_model(vae, f"vae-{global_step}")
    logger.info(f"Weights written to vae-{global_step}")


def main():
    logging.basicConfig(
        format="%(asctime)s - %(levelname)s - %(name)s - %(message)s", datefmt="%m/%d/%Y %H:%M:%S", level=logging.INFO
    )
    torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=24))
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
    logger.info(accelerator.state, main_process_only=False)
    vae = PatchVAE()
    patches = torch.utils.data.DataLoader(torch.rand(1152, 64), batch_size=12, shuffle=True)
    vae, optimizer, patches = accelerator.prepare(vae, torch.optim.Adam(vae.parameters(), 4e-3), patches)
    global_step = 0
    for epoch in range(5):
        for patch in patches:
            with accelerator.accumulate(vae):
                loss = vae(patch)
                accelerator.backward(loss)
                optimizer.step()
                optimizer.zero_grad()
            if not accelerator.sync_gradients:
                continue
            global_step += 1
            avg_loss = accelerator.gather(loss.detach()[None]).mean().item()
            if global_step % 8 == 0:
                logger.info(f"epoch {epoch}, global_step {global_step}, elbo {-avg_loss:.4f}")
            if accelerator.is_main_process and global_step % 60 == 0:
                publish(accelerator, vae, global_step)
    accelerator.end_training()


if __name__ == "__main__":
    main()
