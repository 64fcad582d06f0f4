"""A value that differs between ranks decides whether, or how often, a collective runs.

Each text holds two programs: `<<a|b>>` reads `a` in the faulty one and `b` in its healthy twin. `check` must report the
lines marked "# NF..." in the first, and nothing in the second.
"""

import json
import re
import textwrap

import pytest

HEAD = """\
import contextlib, functools, os, random, signal, time
from datetime import datetime
from pathlib import Path
import lightning as L
import numpy as np
import torch, torchmetrics, transformers
import torch.distributed as dist
from accelerate import Accelerator
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel as FSDP, fully_shard
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, DistributedSampler
"""
LOOP = """\
model = DDP(nn.Linear(4, 4))
loader = DataLoader(data, sampler=DistributedSampler(data))
for step, batch in enumerate(loader):
    loss = model(batch).mean()
"""


def in_training(body):
    return LOOP + textwrap.indent(textwrap.dedent(body), "    ")


SOURCES = {
    "rank": "if dist.<<get_rank|get_world_size>>() % 2:\n    dist.barrier()  # NF101",
    "rank in the environment": "if os.environ['<<SLURM_PROCID|SLURM_NTASKS>>'] == '0':\n    dist.barrier()  # NF101",
    "rank, spelt out": "if torch.distributed.<<get_rank|get_world_size>>() == 0:\n    torch.distributed.barrier()  # NF101",
    "clock, compared and not only tested": """
        for step in range(99):
            if time.time() <<> end|>>:
                break  # NF301
            dist.all_reduce(x)
    """,
    "flag with a default in its class": """
        class Bell:
            rang = False
            def ring(self, *_):
                self.rang = True
        bell = Bell()
        <<signal.signal(signal.SIGUSR1, bell.ring)|pass>>
        for step in range(99):
            if bell.rang:
                break  # NF301
            dist.all_reduce(x)
    """,
    "a rank's own folder": """
        for name in Path(f"site_{<<dist.get_rank()|0>>}").glob("*.pt"):  # NF302
            dist.all_reduce(x)
    """,
    "batches that are not evened": """
        from accelerate import DataLoaderConfiguration
        accelerator = Accelerator(dataloader_config=DataLoaderConfiguration(even_batches=<<False|True>>))
        for batch in accelerator.prepare(DataLoader(data)):  # NF302
            accelerator.backward(loss)
    """,
    "the full state of shards": """
        from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
        model = fully_shard(nn.Linear(4, 4))
        if dist.get_rank() == 0:
            get_model_state_dict(model, options=StateDictOptions(full_state_dict=<<True|False>>))  # NF102
    """,
    "a skip before a model that returns a dictionary": """
        class Net(nn.Module):
            def __init__(self):
                self.body = nn.Linear(4, 4)
            def forward(self, x):
                return {"loss": self.body(x)}
        model = DDP(Net())
        for step, batch in enumerate(DataLoader(data, sampler=DistributedSampler(data))):
            if <<batch.sum()|step>> == 0:
                continue  # NF301
            model(batch)["loss"].backward()
    """,
    "a trainer's inputs": """
        class Mine(transformers.Trainer):
            def compute_loss(self, model, inputs):
                if <<inputs["image"].any()|self.has_images>>:
                    self.accelerator.gather(inputs["x"])  # NF102
    """,
    "a layer that runs only in the branch": """
        class Net(nn.Module):
            def __init__(self):
                self.stem, self.layers = nn.Linear(4, 4), nn.ModuleList([])
            def forward(self, x):
                for layer in self.layers:
                    x = <<self.stem|layer>>(x)
                    if x.mean() > 0:
                        x = layer(x)  # NF401
                return x
        model = DDP(Net())
        for batch in DataLoader(data, sampler=DistributedSampler(data)):
            model(batch).sum().backward()
    """,
    "loss": in_training("if <<loss.item()|step>> > 50:\n    continue  # NF301\nloss.backward()"),
    "batch": in_training("if <<batch.sum()|step>> == 0:\n    continue  # NF301\nloss.backward()"),
    "data as a guard": in_training("if <<loss.item()|step>> < 2:\n    dist.barrier()  # NF101"),
    "clock": """
        start = time.monotonic()
        for step in range(99):
            if <<time.monotonic() - start|step>> > 60:
                break  # NF301
            dist.all_reduce(x)
    """,
    "date": """
        for step in range(99):
            if <<datetime.now().minute|step>> == 0:
                dist.barrier()  # NF101
            dist.all_reduce(x)
    """,
    "file that the branch makes": """
        cache = Path("cache.pt")
        if not cache.exists():
            torch.save(build(), cache)
        <<    |>>dist.barrier()  # NF101
    """,
    "signal flag": """
        stop = False
        def on_term(number, frame):
            global stop
            stop = True
        <<signal.signal(signal.SIGTERM, on_term)|>>
        for step in range(99):
            if stop:
                break  # NF301
            dist.all_reduce(x)
    """,
    "signal flag on an object": """
        class Loop:
            def __init__(self):
                self.stop = False
                <<signal.signal(signal.SIGUSR1, self.ask)|>>
            def ask(self, *_):
                self.stop = True
            def run(self):
                for step in range(99):
                    if self.stop:
                        return  # NF301
                    dist.all_reduce(x)
    """,
    "random": "<<|random.seed(7)>>\nif random.random() < 0.5:\n    dist.all_reduce(x)  # NF102",
    "random seeded by rank": "random.seed(7<< + dist.get_rank()|>>)\nif random.random() < 0.5:\n    dist.all_reduce(x)  # NF102",
    "numpy generator": "dice = np.random.default_rng(<<|7>>)\nif dice.random() < 0.5:\n    dist.all_reduce(x)  # NF102",
    "random generator": "dice = random.Random(<<|7>>)\nif dice.random() < 0.5:\n    dist.all_reduce(x)  # NF102",
    "torch random": "<<|torch.manual_seed(7)>>\nif torch.rand(1).item() < 0.5:\n    dist.all_reduce(x)  # NF102",
}
ROUTES = {
    "assignment": "a = dist.<<get_rank|get_world_size>>()\nb = a + 1\nif b == 1:\n    dist.barrier()  # NF101",
    "overwritten": "a = dist.get_rank()\n<<b|a>> = settings.mode\nif a == 0:\n    dist.barrier()  # NF101",
    "unpacking": "a, b = dist.get_rank(), dist.get_world_size()\nif <<a|b>> == 1:\n    dist.barrier()  # NF101",
    "walrus": "if (a := dist.<<get_rank|get_world_size>>()) == 1:\n    dist.barrier()  # NF101",
    "dictionary entry": """
        place = {"me": dist.get_rank(), "all": dist.get_world_size()}
        if place["<<me|all>>"] == 1:
            dist.barrier()  # NF101
    """,
    "attribute": """
        class Place:
            def __init__(self):
                self.me = dist.get_rank()
                self.all = dist.get_world_size()
        place = Place()
        if place.<<me|all>> == 1:
            dist.barrier()  # NF101
    """,
    "property": """
        class Loop:
            @property
            def writes(self):
                return dist.<<get_rank|get_world_size>>() == 1
            def save(self):
                if self.writes:
                    dist.barrier()  # NF101
    """,
    "argument": """
        def save(writes):
            if writes:
                dist.barrier()  # NF101
        save(dist.<<get_rank|get_world_size>>() == 1)
    """,
    "constructor argument": """
        class Saver:
            def __init__(self, writes):
                self.writes = writes
            def save(self):
                if self.writes:
                    dist.barrier()  # NF101
        Saver(writes=dist.<<get_rank|get_world_size>>() == 1).save()
    """,
    "return": """
        def late(step):
            return <<time.time()|step>> > 500
        for step in range(999):
            if late(step):
                break  # NF301
            dist.all_reduce(x)
    """,
    "helper shared with a varying caller": """
        def is_one(number):
            return number == 1
        first, alone = is_one(dist.get_rank()), is_one(dist.get_world_size())
        if <<first|alone>>:
            dist.barrier()  # NF101
    """,
    "decorator": """
        def sometimes(function):
            @functools.wraps(function)
            def wrapper():
                if dist.<<get_rank|get_world_size>>() != 1:
                    return None
                return function()
            return wrapper
        @sometimes
        def save():
            dist.barrier()  # NF101
        save()
    """,
    "decorator that communicates": """
        def together(function):
            def wrapper():
                function()
                dist.barrier()
            return wrapper
        <<@together|>>
        def save():
            write()
        if dist.get_rank() == 0:
            save()  # NF101
    """,
    "context manager's value": """
        @contextlib.contextmanager
        def session():
            yield dist.<<get_rank|get_world_size>>() == 1
        with session() as writes:
            if writes:
                dist.barrier()  # NF101
    """,
    "context manager that communicates": """
        @contextlib.contextmanager
        def timed():
            yield
            <<dist.barrier()|torch.cuda.synchronize()>>
        if dist.get_rank() == 0:
            with timed():  # NF101
                write()
    """,
    "context manager class": """
        class Timed:
            def __enter__(self):
                return self
            def __exit__(self, *error):
                <<dist.barrier()|torch.cuda.synchronize()>>
        if dist.get_rank() == 0:
            with Timed():  # NF101
                write()
    """,
    "control dependence": """
        writes = False
        if dist.<<get_rank|get_world_size>>() == 1:
            writes = True
        if writes:
            dist.barrier()  # NF101
    """,
    "object made on one rank": """
        writer = None
        if <<dist.get_rank() == 0|settings.logs>>:
            writer = Writer()
        if writer is not None:
            dist.all_reduce(x)  # NF102
    """,
    "patience": in_training("""
        loss.backward()
        <<|dist.all_reduce(loss)>>
        if loss.item() < best:
            best, waited = loss.item(), 0
        else:
            waited += 1
        if waited > 3:
            break  # NF301
    """),
}
AGREEMENTS = {
    "all_reduce": "dist.all_reduce(flag, op=dist.ReduceOp.MAX)",
    "broadcast": "dist.broadcast(flag, src=0)",
    "all_gather": "flags = [torch.zeros(1) for _ in range(8)]; dist.all_gather(flags, flag); flag = max(flags)",
    "all_gather_object": "flags = [None] * 8; dist.all_gather_object(flags, flag); flag = any(flags)",
    "all_gather_into_tensor": "flags = torch.zeros(8); dist.all_gather_into_tensor(flags, flag); flag = flags.any()",
    "broadcast_object_list": "box = [flag]; dist.broadcast_object_list(box); flag = box[0]",
    "accelerate's gather": "flag = accelerator.gather(flag).any()",
    "accelerate's reduce": "flag = accelerator.reduce(flag)",
    "fabric's broadcast": "flag = fabric.broadcast(flag)",
    "helper that returns": "flag = agreed(flag)",
    "helper in place": "agree(flag)",
}
NO_AGREEMENTS = {
    "another value": "dist.all_reduce(other)",
    "a copy": "dist.all_reduce(flag.clone())",
    "result dropped": "accelerator.gather(flag)",
    "reduce to one rank": "dist.reduce(flag, dst=0)",
    "varies again": "dist.all_reduce(flag); flag = flag or time.time() > 5",
}
VOTE = """
accelerator, fabric = Accelerator(), L.Fabric()
def agree(value):
    dist.all_reduce(value)
def agreed(value):
    total = value.clone()
    if dist.is_initialized():
        dist.all_reduce(total)
    return total.item()
for step in range(99):
    flag = torch.tensor(time.time() > deadline)
    <<{}|{}>>
    if flag:
        break  # NF301
    dist.all_reduce(x)
"""
EXITS = {
    "break": in_training("loss.backward()\nif <<loss|step>> < 1:\n    break  # NF301"),
    "continue after the last collective": """
        for step in range(99):
            <<|dist.all_reduce(x)>>
            if time.time() > deadline:
                continue  # NF301
            <<dist.all_reduce(x)|print(x)>>
    """,
    "return": """
        def report(x):
            <<|dist.all_reduce(x)>>
            if time.time() > deadline:
                return  # NF301
            <<dist.all_reduce(x)|print(x)>>
    """,
    "break from an inner loop": """
        for epoch in range(9):
            for attempt in range(9):
                if time.time() > deadline:
                    break  # NF301
                <<dist.all_reduce(x)|poll()>>
            dist.barrier()
    """,
    "raise ends the job": in_training("if loss.isnan():\n    <<continue|raise ValueError>>  # NF301\nloss.backward()"),
}
LENGTHS = {
    "shard": """
        files = sorted(os.listdir("data"))
        <<|files = files[: len(files) // dist.get_world_size() * dist.get_world_size()]>>
        for name in files[dist.get_rank() :: dist.get_world_size()]:  # NF302
            dist.all_reduce(x)
    """,
    "shard behind a loader": """
        def mine(items):
            return items[dist.get_rank() :: dist.get_world_size()]
        model = DDP(net)
        for batch in DataLoader(<<mine(data)|data, sampler=DistributedSampler(data)>>):  # NF302
            model(batch).backward()
    """,
    "array_split": """
        for name in np.array_split(files, dist.get_world_size())[dist.get_rank()]:  # NF302
            total = count(name)
        <<    |>>dist.all_reduce(total)
    """,
    "iterable dataset": """
        class Stream(torch.utils.data.IterableDataset):
            def __iter__(self):
                for name in files[<<dist.get_rank() :: dist.get_world_size()|:>>]:
                    yield from open(name)
        model = DDP(net)
        for batch in DataLoader(Stream()):  # NF302
            model(batch).backward()
    """,
    "filter after the split": """
        batches = list(DataLoader(data, sampler=DistributedSampler(data)))
        kept = [batch for batch in batches<< if batch.sum() > 0|>>]
        for batch in kept:  # NF302
            dist.all_reduce(batch)
    """,
    "filter before the split": """
        <<|data = [row for row in data if row.ok]>>
        mine = [data[index] for index in DistributedSampler(data)]
        <<mine = [row for row in mine if row.ok]|>>
        for row in mine:  # NF302
            dist.all_reduce(x)
    """,
    "least count": """
        mine = files[dist.get_rank() :: dist.get_world_size()]
        count = torch.tensor(len(mine))
        <<|dist.all_reduce(count, op=dist.ReduceOp.MIN)>>
        for index in range(count.item()):  # NF302
            dist.all_reduce(x)
    """,
    "keys from the data": """
        totals = {}
        for batch in DataLoader(data, sampler=DistributedSampler(data)):
            totals[<<batch["task"]|"loss">>] = batch["x"].sum()
        for key in sorted(totals):  # NF302
            dist.all_reduce(totals[key])
    """,
    "key on one rank": """
        totals = {"loss": loss}
        if <<dist.get_rank() == 0|settings.verbose>>:
            totals["speed"] = speed
        for value in totals.values():  # NF302
            dist.all_reduce(value)
    """,
    "while": "step = 0\nwhile <<time.time()|step>> < 500:  # NF302\n    dist.all_reduce(x)\n    step += 1",
}
HANDLERS = {
    "out of memory": """
        model = DDP(net)
        for batch in loader:
            try:
                model(batch).backward()  # NF201
            except RuntimeError as error:
                if "out of memory" in str(error):
                    torch.cuda.empty_cache()
                    <<continue|raise SystemExit(1)>>
                else:
                    raise
    """,
    "raise first": """
        model = DDP(net)
        for batch in loader:
            try:
                model(batch).backward()  # NF201
            except RuntimeError as error:
                if "out of memory" not in str(error):
                    raise
                <<torch.cuda.empty_cache()|raise MemoryError from error>>
    """,
    "skip after a failed read": """
        for name in names:
            try:
                x = read(name)
            except OSError:
                <<continue|x = torch.zeros(1)>>  # NF301
            dist.all_reduce(x)
    """,
}
OBJECTS = {
    "trainer": "runner = <<L.Trainer|Journal>>()\nif dist.get_rank() == 0:\n    runner.save_checkpoint(path)  # NF101",
    "own class called trainer": """
        class Journal:
            def save_checkpoint(self, path):
                torch.save(self, path)
        trainer = <<L.Trainer|Journal>>()
        if dist.get_rank() == 0:
            trainer.save_checkpoint(path)  # NF101
    """,
    "accelerator from a factory": """
        def make():
            return Accelerator()
        hub = make()
        if hub.<<is_main_process|num_processes > 1>>:
            hub.wait_for_everyone()  # NF101
    """,
    "metric": """
        class Loop:
            def __init__(self):
                self.hits = torchmetrics.Accuracy(task="binary"<<|, sync_on_compute=False>>)
            def report(self):
                if dist.get_rank() == 0:
                    print(self.hits.compute())  # NF102
    """,
    "LoRA's rank as an argument": """
        def adapt(layer, rank):
            if rank > 0:
                dist.broadcast(layer.weight, 0)  # NF102
        adapt(layer, rank=<<dist.get_rank()|8>>)
    """,
    "LoRA's rank as an attribute": """
        class LoRALinear(nn.Module):
            def __init__(self, rank):
                self.rank = <<dist.get_rank()|rank>>
            def merge(self):
                if self.rank > 0:
                    dist.all_reduce(self.weight)  # NF102
        LoRALinear(rank=8).merge()
    """,
    "LoRA's rank as a setting": "if args.<<local_rank|lora_rank>> > 0:\n    dist.barrier()  # NF101",
}
ON_RANK_0 = "\nif dist.get_rank() == 0:\n    {}  # NF102"
SHARDING = {
    "state_dict": "model = <<FSDP|DDP>>(net)" + ON_RANK_0.format("model.state_dict()"),
    "fully_shard": "model = nn.Linear(4, 4)\nfully_shard(model)" + ON_RANK_0.format("model<<(x)|.state_dict()>>"),
    "forward": "model = <<FSDP|DDP>>(nn.Linear(4, 4))" + ON_RANK_0.format("model(x)"),
    "clipping": "model = <<FSDP|DDP>>(net)"
    + ON_RANK_0.format("<<model.clip_grad_norm_(|nn.utils.clip_grad_norm_(model.parameters(), >>1.0)"),
    "full state": "from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict\n"
    + "model = <<FSDP|DDP>>(net)"
    + ON_RANK_0.format("get_model_state_dict(model, options=StateDictOptions(full_state_dict=True))"),
    "generate": "model = <<FSDP|>>(transformers.AutoModelForCausalLM.from_pretrained(name))"
    + ON_RANK_0.format("model.generate(x)"),
    "trainer": "runner = transformers.Trainer(net, transformers.TrainingArguments(<<fsdp='full_shard'|>>))"
    + ON_RANK_0.format("runner.save_model()"),
    "accelerator": "from accelerate import FullyShardedDataParallelPlugin as Plugin\n"
    + "hub = Accelerator(<<fsdp_plugin=Plugin()|>>)"
    + ON_RANK_0.format("hub.save_state(path)").replace("NF102", "NF101"),
}
HOOKS = {
    "Lightning callback": """
        class Keep(L.Callback):
            def on_train_epoch_end(self, runner, module):
                if runner.<<is_global_zero|current_epoch % 2>>:
                    runner.save_checkpoint(path)  # NF101
    """,
    "rank_zero_only hook": """
        from lightning.pytorch.utilities import rank_zero_only
        class Keep(L.Callback):
            <<@rank_zero_only|>>
            def on_validation_end(self, trainer, module):
                trainer.save_checkpoint(path)  # NF101
    """,
    "log_dir": """
        class Net(L.LightningModule):
            def on_fit_start(self):
                <<|folder = self.trainer.log_dir>>
                if self.global_rank == 0:
                    print(<<self.trainer.log_dir|folder>>)  # NF102
    """,
    "log that the batch decides": """
        class Net(L.LightningModule):
            def training_step(self, batch, index):
                if <<batch["mask"].any()|index % 10 == 0>>:
                    self.log("extra", 1.0, sync_dist=True)  # NF102
    """,
    "training_step returns None": """
        class Net(L.LightningModule):
            def training_step(self, batch, index):
                loss = self(batch)
                if loss.isnan():  # NF301
                    return <<None|loss.nan_to_num()>>
                return loss
    """,
    "Trainer callback that saves": """
        class Keep(transformers.TrainerCallback):
            def on_step_end(self, args, state, control, **others):
                if state.<<is_world_process_zero|global_step % 10 == 0>>:
                    control.should_save = True  # NF102
    """,
    "Trainer callback that stops": """
        class Limit(transformers.TrainerCallback):
            def on_step_end(self, args, state, control, **others):
                if <<time.time()|state.global_step>> > 500:
                    control.should_training_stop = True  # NF102
    """,
}
NETWORK = """
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.extra = nn.Linear(4, 4), nn.Linear(4, 4)
    def forward(self, x):
        x = self.body(x)
        if {test}:
            x = {then}  # NF401
        return x
model = DDP(Net(){options})
for batch in DataLoader(data, sampler=DistributedSampler(data)):
    model(batch).sum().backward()
"""
FORWARDS = {
    name: NETWORK.format(**{"test": "x.mean() > 0", "then": "self.extra(x)", "options": "", **change})
    for name, change in {
        "mode, not data": {"test": "<<x.mean() > 0|self.training>>"},
        "dimensions, not data": {"test": "<<x.any()|x.dim() == 2>>"},
        "layer drop": {"test": "<<random.random() < 0.9|self.deep>>"},
        "no parameter in the branch": {"then": "<<self.extra(x)|x.clamp(max=1)>>"},
        "unused parameters looked for": {"options": ", find_unused_parameters=<<False|True>>"},
    }.items()
}
FORWARDS["not wrapped"] = (
    FORWARDS["mode, not data"].replace("|self.training", "|x.mean() > 0").replace("DDP", "<<DDP|>>")
)
TABLES = {
    "source": SOURCES,
    "route": ROUTES,
    "agreement": {name: VOTE.format("", line) for name, line in AGREEMENTS.items()},
    "no agreement": {name: VOTE.format(line, "agree(flag)") for name, line in NO_AGREEMENTS.items()},
    "exit": EXITS,
    "length": LENGTHS,
    "handler": HANDLERS,
    "object": OBJECTS,
    "sharding": SHARDING,
    "hook": HOOKS,
    "forward": FORWARDS,
}
TWINS = {f"{kind}: {name}": text for kind, table in TABLES.items() for name, text in table.items()}


def program(name, faulty):
    return HEAD + re.sub(r"<<(.*?)\|(.*?)>>", r"\1" if faulty else r"\2", textwrap.dedent(TWINS[name])) + "\n"


@pytest.fixture
def reported(tmp_path, command):
    def run(text, *options):
        (tmp_path / "job.py").write_text(text)
        report = json.loads(command("check", tmp_path, "--format", "json", *options)[1])
        assert report["unread"] == []
        return [(hazard["line"], hazard["code"]) for hazard in report["hazards"]]

    return run


@pytest.mark.parametrize("name", TWINS)
def test_the_faulty_program_is_reported(reported, name):
    text = program(name, faulty=True)
    marks = [
        (number, mark[1]) for number, line in enumerate(text.split("\n"), 1) if (mark := re.search(r"# (NF\d+)", line))
    ]
    assert reported(text) == marks != []


@pytest.mark.parametrize("name", TWINS)
def test_its_healthy_twin_is_quiet(reported, name):
    assert reported(program(name, faulty=False)) == []


def test_a_stop_file_is_a_possible_hazard(reported):
    text = (
        "import os, torch.distributed as dist\nfor step in range(99):\n    if {}:\n        break\n    dist.barrier()\n"
    )
    assert reported(text.format("os.path.exists('STOP')"), "--possible") == [(4, "NF301")]
    assert reported(text.format("'STOP' in os.environ"), "--possible") == []


def test_a_function_that_many_scripts_call_keeps_its_collectives(tmp_path, command):
    (tmp_path / "shared.py").write_text(
        "import torch.distributed as dist\ndef sync():\n" + "    x = 1\n" * 900 + "    dist.barrier()\n"
    )
    for number in range(6):
        (tmp_path / f"job{number}.py").write_text(
            "from shared import dist, sync\nif dist.get_rank() == 0:\n    sync()\n"
        )
    assert [each["code"] for each in json.loads(command("check", tmp_path, "--format", "json")[1])["hazards"]] == [
        "NF101"
    ] * 6


@pytest.mark.parametrize(("length", "found"), [("128", []), ("112 if dist.get_rank() == 0 else 128", ["NF302"])])
def test_a_random_tensor_is_as_long_as_it_was_asked_to_be(reported, length, found):
    text = HEAD + textwrap.dedent(f"""
        seeded = torch.Generator().manual_seed(dist.get_rank())
        x = torch.randn({length}, 32, generator=seeded)
        for start in range(len(x)):
            dist.barrier()
    """)
    assert [code for _, code in reported(text, "--possible")] == found
