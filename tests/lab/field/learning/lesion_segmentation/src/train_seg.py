import misc
import torch
from torch import nn

WARMUP_EPOCHS = 2


def soft_dice(logits, mask):
    p = logits.sigmoid()
    return (2 * (p * mask).sum() + 1) / (p.sum() + mask.sum() + 1)


def slices(n):
    mask = (torch.rand(n, 1, 16, 16) > 0.8).float()
    return mask + 0.5 * torch.randn_like(mask), mask


def main():
    rank = misc.setup()
    torch.manual_seed(100 + rank)
    unet = nn.Sequential(nn.Conv2d(1, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 1, 1))
    ddp = nn.parallel.DistributedDataParallel(unet)
    optim = torch.optim.Adam(ddp.parameters(), 1e-2)
    val_scan, val_mask = slices(16)
    best = 0.0
    for epoch in range(8):
        ddp.train()
        for it in range(12):
            scan, mask = slices(4)
            loss = 1 - soft_dice(ddp(scan), mask)
            optim.zero_grad()
            loss.backward()
            optim.step()
            if rank == 0 and it % 4 == 0:
                print(f"Epoch: [{epoch}][{it}/12]\tLoss {loss.item():.4f}")
        if rank == 0 and epoch >= WARMUP_EPOCHS:
            unet.eval()
            with torch.no_grad():
                dice = soft_dice(unet(val_scan), val_mask).item()
            print(f" * Dice {dice:.3f} (best {best:.3f})")
            if dice > best:
                best = dice
                misc.write_snapshot({"epoch": epoch, "model": unet.state_dict()}, "model_best.pth")
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
