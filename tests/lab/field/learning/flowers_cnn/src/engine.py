import torch
import torch.distributed as dist


class Meter:
    count, total = 0, 0.0

    def update(self, value):
        self.count += 1
        self.total += value

    def synchronize_between_processes(self):
        t = torch.tensor([self.count, self.total], dtype=torch.float64)
        dist.barrier()
        dist.all_reduce(t)
        self.count, self.total = t.tolist()


def train_one_epoch(model, criterion, optimizer, data_loader, epoch, print_freq=5):
    model.train()
    meter = Meter()
    for i, (image, target) in enumerate(data_loader):
        loss = criterion(model(image), target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        meter.update(loss.item())
        if i % print_freq == 0 and dist.get_rank() == 0:
            print(f"Epoch: [{epoch}]  [{i:2d}/{len(data_loader)}]  loss: {loss:.4f} ({meter.total / meter.count:.4f})")
    meter.synchronize_between_processes()
    return meter
