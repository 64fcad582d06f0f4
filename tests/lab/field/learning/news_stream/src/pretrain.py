from datetime import timedelta

import torch
from accelerate import Accelerator, InitProcessGroupKwargs
from datasets import IterableDataset
from datasets.distributed import split_dataset_by_node
from tqdm.auto import tqdm


def articles(dumps):
    for dump in dumps:
        g = torch.Generator().manual_seed(dump)
        for i in range(120):
            lang = "de" if dump == 0 and i % 3 else "en"
            yield {"lang": lang, "ids": torch.randint(0, 200, (17,), generator=g).tolist()}


acc = Accelerator(cpu=True, kwargs_handlers=[InitProcessGroupKwargs(backend="gloo", timeout=timedelta(seconds=15))])
stream = IterableDataset.from_generator(articles, gen_kwargs={"dumps": [0, 1, 2, 3]})
stream = split_dataset_by_node(stream, rank=acc.process_index, world_size=acc.num_processes)
stream = stream.filter(lambda a: a["lang"] == "en")
loader = torch.utils.data.DataLoader(stream, batch_size=8, collate_fn=lambda b: torch.tensor([a["ids"] for a in b]))

lm = torch.nn.Sequential(torch.nn.Embedding(200, 24), torch.nn.Linear(24, 200))
lm, optim = acc.prepare(lm, torch.optim.AdamW(lm.parameters(), lr=3e-3))

for epoch in range(2):
    for ids in tqdm(loader, disable=not acc.is_local_main_process, desc=f"epoch {epoch}"):
        loss = torch.nn.functional.cross_entropy(lm(ids[:, :-1]).transpose(1, 2), ids[:, 1:])
        acc.backward(loss)
        optim.step()
        optim.zero_grad()
    acc.print(f"ppl {loss.exp().item():.1f}, writing state to out/epoch_{epoch}")
    acc.wait_for_everyone()
    acc.save_state(f"out/epoch_{epoch}")
acc.end_training()
