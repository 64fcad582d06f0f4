"""Run on each rank by test_library.py: `probe.py LIBRARY` runs the code in probes.json, and notes its collectives.

Each library's function makes the objects that its probes name. They import their own library, because it may be the
only one installed.
"""

import ast
import json
import sys
import traceback
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.profiler import ProfilerActivity, _ExperimentalConfig, profile
from torch.utils.data import DataLoader

PENDING = json.loads(Path("probes.json").read_text())
MADE = {}


def collectives_of(code, scope):
    """The c10d operators that the last statement calls. Those before it only prepare.

    The flight recorder would not do: on Gloo it misses monitored_barrier, and notes reduce_scatter as all_reduce.
    """
    *before, last = map(ast.unparse, ast.parse(code).body)
    exec("\n".join(before), scope)
    # async_save communicates from another thread.
    every_thread = _ExperimentalConfig(profile_all_threads=True)
    with profile(activities=[ProfilerActivity.CPU], experimental_config=every_thread) as profiler:
        exec(last, scope)
    return [event.name for event in profiler.events() if event.name.startswith("c10d::")]


def probe(objects, only=None):
    scope = globals() | {"x": torch.ones(2, 2), "own": f"rank{dist.get_rank()}"} | objects
    for table, code in [each for each in PENDING if only in (None, each[0])]:
        PENDING.remove([table, code])
        try:
            # Probes enter a context through `stack`, so that entering it is not measured.
            with ExitStack() as scope["stack"]:
                MADE[code] = collectives_of(code, scope)
        except Exception:
            # One call that a new release breaks should not hide the others.
            MADE[code] = traceback.format_exc()
        # Rank 1 may not read a file before rank 0 has written it.
        dist.barrier()


def net(buffers=False):
    return nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2) if buffers else nn.Identity())


def fsdp1(model):
    return FullyShardedDataParallel(model, device_id=torch.device("cpu"))


def fsdp2(model):
    return fully_shard(model, mesh=init_device_mesh("cpu", (2,)))


def trained(model):
    """It and its optimizer after a step, so that there are gradients and a state to gather."""
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.ones(2, 2)).sum().backward()
    optimizer.step()
    return model, optimizer


def of_torch():
    import torch.distributed.checkpoint as dcp  # noqa: F401
    from torch.distributed import tensor
    from torch.distributed.checkpoint import state_dict as states
    from torch.distributed.optim import ZeroRedundancyOptimizer
    from torch.nn.parallel import DistributedDataParallel as DDP

    def pair():
        return [torch.ones(2, 2), torch.ones(2, 2)]

    def on_first(value):
        return value if dist.get_rank() == 0 else None

    mesh = init_device_mesh("cpu", (2,))
    ddp, ddp_optimizer = trained(DDP(net()))
    flat, flat_optimizer = trained(fsdp1(net()))
    sharded, sharded_optimizer = trained(fsdp2(net()))
    zero = ZeroRedundancyOptimizer(ddp.parameters(), torch.optim.Adam)
    full = states.StateDictOptions(full_state_dict=True)
    from_first = states.StateDictOptions(full_state_dict=True, broadcast_from_rank0=True)
    shards, copies = (
        tensor.distribute_tensor(torch.ones(2), mesh, [how]) for how in (tensor.Shard(0), tensor.Replicate())
    )
    probe(locals())


def of_accelerate():
    from accelerate import Accelerator, logging, utils

    accelerator = Accelerator(cpu=True)
    model = accelerator.prepare(net())
    naming = Accelerator(cpu=True, project_config=utils.ProjectConfiguration("named", automatic_checkpoint_naming=True))
    logger = logging.get_logger("probe", "DEBUG")
    probe(locals())


def of_lightning():
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = net()

        def forward(self, batch):
            return self.net(batch).sum()

        def training_step(self, batch):
            # A module may log only inside a hook.
            probe({"module": self}, only="lightning_module")
            return self(batch)

        validation_step = test_step = forward

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    # Checkpoints and loggers bring collectives of their own, which would make any call of the trainer pass.
    bare = {"accelerator": "cpu", "max_epochs": 1, "logger": False, "enable_checkpointing": False}
    trainer, alone = lightning.Trainer(devices=2, strategy="ddp", **bare), lightning.Trainer(devices=1, **bare)
    module, loader = Module(), DataLoader(torch.ones(4, 2), batch_size=2)
    trainer.fit(module, loader)
    fabric = lightning.Fabric(accelerator="cpu", devices=2, strategy="ddp")
    fabric.launch()
    probe(locals())


def of_transformers():
    import transformers

    def gpt():
        sizes = {"vocab_size": 8, "n_positions": 8, "n_embd": 4, "n_layer": 1, "n_head": 1}
        return transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes, bos_token_id=0, eos_token_id=None))

    tokens = torch.ones(1, 2, dtype=torch.long)
    data = [{"input_ids": tokens[0], "labels": tokens[0]}] * 4
    arguments = transformers.TrainingArguments("out", use_cpu=True, max_steps=1, save_strategy="no", report_to="none")
    trainer = transformers.Trainer(gpt(), arguments, train_dataset=data, eval_dataset=data)
    probe(locals())


def of_torchmetrics():
    from torchmetrics import MeanSquaredError  # noqa: F401

    probe(locals())


if __name__ == "__main__":
    dist.init_process_group("gloo", timeout=timedelta(seconds=60))
    globals()[f"of_{sys.argv[1]}"]()
    Path(f"made{dist.get_rank()}.json").write_text(json.dumps(MADE))
    dist.destroy_process_group()
