import logging
from datetime import timedelta

import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader, TensorDataset


def windows(hours):
    load = torch.sin(torch.arange(hours) * torch.pi / 12) + 0.1 * torch.randn(hours)
    rows = load.unfold(0, 54, 1)
    return TensorDataset(rows[:, :48], rows[:, 48:])


def main():
    torch.distributed.init_process_group("gloo", timeout=timedelta(seconds=25))
    accelerator = Accelerator(cpu=True)
    logging.basicConfig(
        level=logging.INFO, format=f"%(asctime)s|%(levelname)s|p{accelerator.process_index}|%(message)s"
    )
    torch.manual_seed(8)
    model = torch.nn.Linear(48, 6)
    model, optimizer, history, backtest = accelerator.prepare(
        model, torch.optim.Adam(model.parameters(), 5e-3), DataLoader(windows(700), 32), DataLoader(windows(190), 32)
    )
    try:
        model.load_state_dict(torch.load("warm_start.pt"))
    except FileNotFoundError as error:
        logging.warning("Failed to restore weights: %r", error)

    for epoch in range(4):
        for past, future in history:
            loss = torch.nn.functional.l1_loss(model(past), future)
            optimizer.zero_grad()
            accelerator.backward(loss)
            optimizer.step()
        logging.info("epoch %d, local training error %.4f", epoch, loss.item())
        with torch.no_grad():
            errors = [accelerator.gather_for_metrics((model(past) - future).abs()) for past, future in backtest]
        if accelerator.is_main_process:
            logging.info("backtest mean absolute error %.4f, saving", torch.cat(errors).mean())
            torch.save(model.state_dict(), "latest.pt")
        accelerator.wait_for_everyone()
    accelerator.end_training()


if __name__ == "__main__":
    main()
