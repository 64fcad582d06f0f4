import logging
from datetime import timedelta

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from torch import nn
from torch.utils.data import DataLoader

logging.basicConfig(level=logging.INFO, format="[%(asctime)s][%(name)s][%(levelname)s] - %(message)s")
log = logging.getLogger("docai.extract")
FIELDS = {0: "O", 1: "TOTAL", 2: "DATE", 3: "VENDOR"}


def pages(n):
    words = torch.randint(200, (n, 20))
    return words, words % 4


def to_names(tags):
    return [FIELDS[t] for t in tags.flatten().tolist()]


def evaluate(accelerator, model, loader):
    model.eval()
    rates = []
    for words, tags in loader:
        with torch.no_grad():
            guess = to_names(model(words).argmax(-1))
        hits = torch.tensor([g == t for g, t in zip(guess, to_names(tags), strict=True)]).float()
        rates.append(accelerator.gather(hits.mean()))
    return torch.cat(rates).mean().item()


def main():
    accelerator = Accelerator(cpu=True, kwargs_handlers=[InitProcessGroupKwargs("gloo", timeout=timedelta(seconds=10))])
    torch.manual_seed(0)
    train_set, dev_set = (torch.utils.data.TensorDataset(*pages(n)) for n in (480, 64))
    dev_set.tensors[1][43, 17:] = -100
    model = nn.Sequential(nn.Embedding(200, 24), nn.Linear(24, 4))
    model, opt, train_dl, dev_dl = accelerator.prepare(
        model, torch.optim.Adam(model.parameters(), 0.01), DataLoader(train_set, 8), DataLoader(dev_set, 8)
    )
    step = 0
    for _ in range(3):
        for words, tags in train_dl:
            model.train()
            loss = nn.functional.cross_entropy(model(words).transpose(1, 2), tags)
            accelerator.backward(loss)
            opt.step()
            opt.zero_grad()
            step += 1
            if step % 10 == 0 and accelerator.is_main_process:
                log.info("step %d | loss %.4f", step, loss.item())
            if step % 40 == 0:
                try:
                    log.info("field accuracy %.3f", evaluate(accelerator, model, dev_dl))
                except KeyError:
                    log.exception("Dev scoring did not complete, training goes on")
    accelerator.end_training()


if __name__ == "__main__":
    main()
