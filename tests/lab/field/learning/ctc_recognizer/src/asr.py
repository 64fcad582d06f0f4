import random
from datetime import timedelta

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from torch import nn
from tqdm import tqdm


def frame_batches(durations, max_frames=400):
    batches = [[]]
    for frames in sorted(durations):
        if frames * (len(batches[-1]) + 1) > max_frames:
            batches.append([])
        batches[-1].append(frames)
    return batches


class Brain:
    def __init__(self):
        group = InitProcessGroupKwargs(backend="gloo", timeout=timedelta(seconds=25))
        self.acc = Accelerator(cpu=True, kwargs_handlers=[group])
        model = nn.Sequential(nn.Conv1d(13, 24, 3, padding=1), nn.BatchNorm1d(24), nn.ReLU(), nn.Conv1d(24, 29, 1))
        self.model, self.opt = self.acc.prepare(model, torch.optim.Adam(model.parameters()))

    def fit_batch(self, lengths):
        log_probs = self.model(torch.randn(len(lengths), 13, max(lengths))).permute(2, 0, 1).log_softmax(-1)
        loss = nn.functional.ctc_loss(log_probs, torch.randint(1, 29, (len(lengths), 6)), lengths, [6] * len(lengths))
        self.acc.backward(loss)
        self.opt.step()
        self.opt.zero_grad()
        return loss.detach()

    def fit(self, durations):
        for epoch in range(1, 9):
            order = random.Random(199 + epoch).sample(durations, len(durations))
            batches = frame_batches(order[self.acc.process_index :: self.acc.num_processes])
            losses = [self.fit_batch(b) for b in tqdm(batches, disable=not self.acc.is_main_process)]
            mean = self.acc.reduce(torch.stack(losses).mean(), "mean")
            self.acc.print(f"epoch: {epoch} - train loss: {mean:.2f}")
        self.acc.end_training()


if __name__ == "__main__":
    Brain().fit([30 + n * 17 % 70 for n in range(270)])
