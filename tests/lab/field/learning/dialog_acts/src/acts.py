from datetime import timedelta

import accelerate
import torch
from tqdm import trange


def training_function(config):
    pg = accelerate.InitProcessGroupKwargs(backend="gloo", timeout=timedelta(seconds=12))
    xl = accelerate.Accelerator(cpu=True, kwargs_handlers=[pg])
    turns = torch.utils.data.TensorDataset(torch.randint(500, (256, 12)), torch.randint(9, (256,)))
    clf = torch.nn.Sequential(torch.nn.EmbeddingBag(500, 16), torch.nn.Linear(16, 9))
    clf, opt, dl = xl.prepare(
        clf, torch.optim.Adam(clf.parameters(), config["lr"]), torch.utils.data.DataLoader(turns, 16)
    )
    for _ in trange(config["epochs"], desc="Epochs", disable=not xl.is_main_process):
        for words, act in dl:
            xl.backward(torch.nn.functional.cross_entropy(clf(words), act))
            opt.step()
            opt.zero_grad()
    xl.print("Training finished.")
    if xl.is_main_process:
        xl.wait_for_everyone()
        xl.save_model(clf, "acts-final")
        print("Model written to acts-final")


if __name__ == "__main__":
    training_function({"lr": 0.01, "epochs": 6})
