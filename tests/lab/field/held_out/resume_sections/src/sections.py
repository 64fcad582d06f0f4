from datetime import timedelta

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from torch import nn


class SectionTagger:
    def __init__(self):
        self.acc = Accelerator(cpu=True, kwargs_handlers=[InitProcessGroupKwargs("gloo", timeout=timedelta(seconds=9))])
        torch.manual_seed(2)
        lines = torch.randint(300, (576, 10))
        data = torch.utils.data.DataLoader(list(zip(lines, lines[:, 0] % 6, strict=True)), batch_size=16)
        net = nn.Sequential(nn.EmbeddingBag(300, 24), nn.Linear(24, 6))
        self.net, self.opt, self.data = self.acc.prepare(net, torch.optim.Adam(net.parameters(), 0.02), data)

    def fit(self, epochs):
        for epoch in range(1, epochs + 1):
            total = torch.zeros(())
            for words, section in self.data:
                loss = nn.functional.cross_entropy(self.net(words), section)
                self.acc.backward(loss)
                self.opt.step()
                self.opt.zero_grad()
                total += loss.detach()
            mean = self.acc.reduce(total, "mean") / len(self.data)
            self.acc.print(f"[{epoch}/{epochs}] loss {mean:.4f}", flush=True)

    def export(self, folder):
        self.acc.print(f"exporting to {folder}", flush=True)
        self.acc.wait_for_everyone()
        self.acc.save_model(self.net, folder)


if __name__ == "__main__":
    tagger = SectionTagger()
    tagger.fit(5)
    if tagger.acc.is_main_process:
        tagger.export("release")
    tagger.acc.print("all done")
