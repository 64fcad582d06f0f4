from datetime import timedelta

import parts
import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from torch.utils.data import DataLoader


def main():
    handlers = [InitProcessGroupKwargs(backend="gloo", timeout=timedelta(minutes=30))]
    accelerator = Accelerator(cpu=True, kwargs_handlers=handlers)
    model = parts.Network()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    rows = parts.rows(48)
    model, optimizer, loader = accelerator.prepare(model, optimizer, DataLoader(rows, batch_size=4))
    for _epoch in range(3):
        for batch in loader:
            optimizer.zero_grad()
            loss = model(**batch)["loss"]
            accelerator.backward(loss)
            optimizer.step()
        accelerator.wait_for_everyone()
        if accelerator.is_main_process:
            torch.save(accelerator.unwrap_model(model).state_dict(), "checkpoint.pt")
    parts.show(model)
    accelerator.end_training()


if __name__ == "__main__":
    main()
