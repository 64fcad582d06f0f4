import datetime

import torch
import torch.distributed as dist
import torch.nn as nn
from torch.nn.parallel import DistributedDataParallel as DDP

dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=20))
rank = dist.get_rank()
print("hello from", rank)

torch.manual_seed(42)
X = torch.randn(1797, 64)
y = torch.randint(0, 10, (1797,))

# low digits on the first process, high digits on the second
mine = y < 4 if rank == 0 else y >= 4
loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(X[mine], y[mine]), batch_size=20)

net = DDP(nn.Sequential(nn.Linear(64, 50), nn.ReLU(), nn.Linear(50, 10)))
lossfn = nn.CrossEntropyLoss()
opt = torch.optim.SGD(net.parameters(), lr=0.05)

for i, (a, b) in enumerate(loader):
    opt.zero_grad()
    loss = lossfn(net(a), b)
    loss.backward()
    opt.step()
    if i % 10 == 0:
        print(i, loss.item())

print("Finished Training")
