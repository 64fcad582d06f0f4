import contextlib
import time
from datetime import timedelta

import torch
from accelerate import Accelerator, InitProcessGroupKwargs

SEQ_LEN, PRED_LEN = 48, 12
accelerator = Accelerator(cpu=True, kwargs_handlers=[InitProcessGroupKwargs("gloo", timeout=timedelta(seconds=10))])


def gauge(hours):
    return torch.sin(torch.arange(hours) * 0.506) + 0.1 * torch.randn(hours)


def windows(series):
    return series.unfold(0, SEQ_LEN + PRED_LEN, 1)


@torch.no_grad()
def vali(model, series):
    w = windows(series)
    mse = (model(w[:, :SEQ_LEN]) - w[:, SEQ_LEN:]).square().mean()
    return accelerator.gather_for_metrics(mse[None]).mean().item()


model = torch.nn.Linear(SEQ_LEN, PRED_LEN)
train_loader = torch.utils.data.DataLoader(windows(gauge(1499)), batch_size=16, shuffle=True)
model, model_optim, train_loader = accelerator.prepare(model, torch.optim.Adam(model.parameters(), 1e-3), train_loader)
harbour = gauge([55, 240, 310][accelerator.process_index])

for epoch in range(5):
    epoch_time = time.time()
    for i, w in enumerate(train_loader):
        model_optim.zero_grad()
        loss = torch.nn.functional.mse_loss(model(w[:, :SEQ_LEN]), w[:, SEQ_LEN:])
        accelerator.backward(loss)
        model_optim.step()
        if (i + 1) % 10 == 0:
            accelerator.print(f"\titers: {i + 1}, epoch: {epoch + 1} | loss: {loss.item():.7f}", flush=True)
    accelerator.print(f"Epoch: {epoch + 1} cost time: {time.time() - epoch_time:.2f}", flush=True)
    vali_loss = float("nan")
    with contextlib.suppress(Exception):
        vali_loss = vali(accelerator.unwrap_model(model), harbour)
    accelerator.print(f"Epoch: {epoch + 1} | Vali Loss: {vali_loss:.7f}", flush=True)
    accelerator.wait_for_everyone()
accelerator.end_training()
