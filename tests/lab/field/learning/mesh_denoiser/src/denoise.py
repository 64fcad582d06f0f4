from datetime import timedelta

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from tqdm import tqdm


def load_patches():
    edges = torch.randn(320, 2, 3)
    edges[205] = 0
    normals = torch.linalg.cross(edges[:, 0], edges[:, 1])
    return torch.utils.data.TensorDataset(edges.flatten(1), normals / normals.norm(dim=1, keepdim=True))


def loop(accelerator, mlp, optimizer, patches):
    for epoch in range(3):
        running = torch.zeros(1)
        for patch, normal in tqdm(patches, desc=f"[{accelerator.process_index}] {epoch}", leave=True):
            angle = 1 - torch.cosine_similarity(mlp(patch), normal).mean()
            if not angle.isfinite():
                tqdm.write("loss is nan, dropping this batch")
                continue
            accelerator.backward(angle)
            optimizer.step()
            optimizer.zero_grad()
            running += angle.detach()
        accelerator.print("mean angle", accelerator.gather(running).mean().item() / len(patches))


if __name__ == "__main__":
    a = Accelerator(cpu=True, kwargs_handlers=[InitProcessGroupKwargs(backend="gloo", timeout=timedelta(seconds=12))])
    net = torch.nn.Sequential(torch.nn.Linear(6, 32), torch.nn.GELU(), torch.nn.Linear(32, 3))
    loop(a, *a.prepare(net, torch.optim.Adam(net.parameters()), torch.utils.data.DataLoader(load_patches(), 8)))
