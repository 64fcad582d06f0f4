"""Each program marks the lines that `check` must report with "# NF...". All other lines must stay quiet."""

import re
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nccl_forensics.hazards import load_program
from tests.conftest import ROOT

HEAD = "import os, time, torch\nimport torch.distributed as dist\nfrom torch.nn.parallel import DistributedDataParallel as DDP\n"
HELPERS = """
def leads():
    if not dist.is_initialized():
        return True
    return dist.get_rank() == 0
me = int(os.environ["RANK"])
first = me < 1
"""
RANK_0_TESTS = [
    "rank == 0", "0 == args.rank", "not rank", "local_rank in (-1, 0)", "args.local_rank <= 0", "is_main_process()",
    "accelerator.is_local_main_process", "trainer.is_global_zero", "state.is_world_process_zero", "leads()", "first",
    "me == 0", "os.environ.get('RANK', '0') == '0'", "dist.get_rank() == 0 and step % 10 == 0",
    "not distributed or rank == 0", "world_size == 1 or rank == 0", "(rank, epoch) == (0, 2)",
]  # fmt: skip
PROGRAMS = {
    "early return": """
        def save(rank):
            if rank != 0:
                return
            write()
            dist.barrier()  # NF101
    """,
    "continue": """
        for step in steps:
            if rank > 0:
                continue
            dist.all_reduce(loss)  # NF102
        dist.barrier()
    """,
    "decorators": """
        def leader_only(function):
            def wrapper(*args):
                if dist.get_rank() == 0:
                    return function(*args)
            return wrapper
        @rank_zero_only
        def save():
            dist.barrier()  # NF101
        @leader_only
        def report(loss):
            dist.all_reduce(loss)  # NF102
    """,
    "methods": """
        class Base:
            def sync(self):
                if not dist.is_initialized():
                    return
                dist.barrier()
        class Loop(Base):
            def __init__(self):
                self.writes = dist.get_rank() == 0
            def run(self):
                if self.writes:
                    self.sync()  # NF101
    """,
    "one barrier too many": """
        if rank == 0:
            dist.barrier()
            dist.barrier()  # NF101
        else:
            dist.barrier()
    """,
    "conditional expression": "loss = accelerator.gather(loss) if accelerator.is_main_process else None  # NF102",
    "wrapped model": """
        def score(net, batch):
            return net(batch)
        def epoch(model):
            if rank == 0:
                score(model.module, batch)
                model.state_dict()
            if rank == 0:
                score(model, batch)  # NF102
        def main():
            model = torch.nn.BatchNorm1d(4)
            if rank == 0:
                model(example)
            model = DDP(model)
            epoch(model)
    """,
    "wrapped model without buffers": """
        model = DDP(torch.nn.Linear(4, 4))
        if rank == 0:
            model(batch)
    """,
    "backward pass": """
        model = DDP(net)
        if rank == 0:
            loss = criterion(reference(batch))
            loss.backward()
        output = model(batch)
        loss = criterion(output)
        if rank == 0:
            loss.backward()  # NF102
    """,
    "handlers that report or expect the error": """
        def start(pipe):
            try:
                connect()
                dist.barrier()
            except Exception as error:
                pipe.send(error)
                return
            for step in steps:
                try:
                    prepare()
                    dist.barrier()
                except RuntimeError as error:
                    assert "timed out" in str(error)
    """,
    "libraries": """
        import deepspeed, lightning
        import torch.distributed.checkpoint as dcp
        from torch.distributed.fsdp import FullyShardedDataParallel as FSDP
        sharded = FSDP(net)
        runner, optimizer, _, _ = deepspeed.initialize(model=net)
        if rank == 0:
            torch.save(sharded.state_dict(), path)  # NF102
        if rank == 0:
            dcp.save(state)  # NF102
        if rank == 0:
            runner.save_checkpoint(path)  # NF101
        if trainer.is_global_zero:
            trainer.save_checkpoint(path)  # NF101
        if trainer.is_global_zero:
            self.log("loss", loss, sync_dist=True)  # NF102
        if rank == 0:
            dcp.save(state, no_dist=True)
            accelerator.save(state, path)
            self.log("loss", loss, rank_zero_only=True)
            torch.gather(logits, 1, labels)
    """,
    "both branches": """
        def load():
            if rank == 0:
                dist.broadcast(weights, 0)
                dist.barrier()
                return
            dist.broadcast(empty, 0)
            dist.barrier()
    """,
    "others wait and rank 0 releases": """
        def prepare():
            if local_rank not in (-1, 0):
                dist.barrier()
            download()
            if local_rank == 0:
                dist.barrier()
        class First:
            def __enter__(self):
                if rank != 0:
                    dist.barrier()
            def __exit__(self, *error):
                if rank == 0:
                    dist.barrier()
    """,
    "send and recv": """
        if rank == 0:
            dist.send(x, 1)
        elif rank == 1:
            dist.recv(x, 0)
    """,
    "sub-group": """
        if rank in members:
            dist.all_reduce(x, group=group)
        if rank < 2:
            dist.barrier(pair)
    """,
    "tests that all ranks pass alike": """
        if rank != NO_RANK:
            dist.barrier()
        if local_rank != -1:
            dist.barrier()
        if rank == 0 or sharded:
            dist.all_gather(parts, x)
        if rank >= 0 and world_size > 1:
            dist.all_reduce(x)
    """,
    "helper told not to wait": """
        def save(wait):
            if wait:
                dist.barrier()
        if rank == 0:
            save(wait=False)
    """,
    "handlers": """
        def evaluate():
            dist.all_reduce(score())
        def train():
            for epoch in range(3):
                try:
                    evaluate()  # NF201
                except Exception:
                    log.exception("no score")
                with contextlib.suppress(ValueError):
                    evaluate()  # NF201
                try:
                    evaluate()
                except Exception:
                    log.exception("no score")
                    raise
                try:
                    evaluate()
                except StopIteration:
                    break
                try:
                    dist.barrier()
                except RuntimeError:
                    pass
        try:
            train_all()
            dist.barrier()
        except Exception:
            log.exception("the job failed")
    """,
    "exits": """
        model = DDP(net)
        def skips(loader):
            for batch in loader:
                loss = model(batch)
                if torch.isnan(loss):
                    continue  # NF301
                dist.all_reduce(loss)
        def agrees(loader):
            for batch in loader:
                late = torch.tensor(time.time() > deadline)
                dist.all_reduce(late)
                if late:
                    break
                if step > limit:
                    break
                dist.all_reduce(loss)
    """,
    "lengths": """
        def strided(files):
            mine = files[rank::world_size]
            for name in mine:  # NF302
                dist.all_reduce(count(name))
            for name in mine:
                total += count(name)
            dist.all_reduce(total)
    """,
    "join": """
        def validate(model, loader):
            with Join([model]):  # NF303
                for batch in loader:
                    model(batch)
        def fit(model, loader):
            with Join([model]):
                for batch in loader[rank::world_size]:
                    model(batch).backward()
        def test_settings(model):
            with Join([model]):
                pass
    """,
}


def reported(tmp_path, text):
    (tmp_path / "job.py").write_text(text)
    program = load_program([str(tmp_path)], [])
    found = [(hazard.place.line, hazard.code) for hazard in program.listed()]
    assert not program.unread
    return found


@pytest.mark.parametrize("name", PROGRAMS)
def test_only_the_marked_lines_are_reported(tmp_path, name):
    text = HEAD + textwrap.dedent(PROGRAMS[name])
    marks = [
        (number, mark[1]) for number, line in enumerate(text.split("\n"), 1) if (mark := re.search(r"# (NF\d+)", line))
    ]
    assert reported(tmp_path, text) == marks


@pytest.mark.parametrize("test", RANK_0_TESTS)
def test_spellings_of_rank_0(tmp_path, test):
    (tmp_path / "job.py").write_text(f"{HEAD}{HELPERS}if {test}:\n    dist.barrier()\n")
    (hazard,) = load_program([str(tmp_path)], []).listed()
    assert hazard.selection.is_rank0


def test_calls_and_tests_are_followed_across_modules(tmp_path):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/__init__.py").write_text("from .saving import store\n")
    (tmp_path / "tools/ranks.py").write_text(HEAD + HELPERS + "def meet():\n    dist.barrier()\n")
    (tmp_path / "tools/saving.py").write_text("from . import ranks\ndef store():\n    ranks.meet()\n")
    text = "import tools\nfrom tools.ranks import leads, first\nif leads():\n    tools.store()\nif first:\n    tools.store()\n"
    assert reported(tmp_path, text) == [(4, "NF101"), (6, "NF101")]


@pytest.mark.parametrize(
    "cause", ["uneven_dataset", "rank0_only_barrier", "evaluate_exception", "conditional_collective"]
)
def test_the_fixed_code_of_the_explain_pages_is_quiet(tmp_path, cause):
    page = (ROOT / f"nccl_forensics/diagnosis/wording/pages/{cause}.md").read_text()
    assert reported(tmp_path, HEAD + re.findall(r"```python\n(.*?)```", page, re.S)[-1]) == []


def test_of_the_lab_only_the_faulty_programs_are_reported():
    hazards = load_program([str(ROOT / "tests/lab/jobs")], []).listed()
    names = {hazard.place.file.rpartition("/")[2] for hazard in hazards}
    assert names == {
        "common.py",
        "conditional_collective.py",
        "early_exit.py",
        "evaluate_exception.py",
        "rank0_only_barrier.py",
    }


@pytest.mark.parametrize(
    "content",
    [
        b"x = 1\0",
        b"def f(:",
        b"x = " + b"(" * 5000,
        b"x = " + b"a+" * 9000 + b"a",
        b"if a: pass\n" + b"elif a: pass\n" * 900,
        b"\xff\xfe",
    ],
    ids=["nul", "syntax", "brackets", "long sum", "long elif", "binary"],
)
def test_a_hostile_file_does_not_hide_the_others(tmp_path, content):
    (tmp_path / "a.py").write_bytes(content)
    (tmp_path / "b.py").write_text(HEAD + "def f():\n    f()\nif rank == 0:\n    f()\n    dist.barrier()\n")
    assert [hazard.code for hazard in load_program([str(tmp_path)], []).listed()] == ["NF101"]


def pasted(text):
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 100) if line.strip()]
    return load_program([], [("paste", lines)])


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        (
            "Here's my loop (simplified):\n   if rank == 0:\n       save(a,\n  b)\n      dist.barrier()\nAny ideas?",
            [104],
        ),
        ("def f():\nfor e in epochs:\nif rank == 0:\ndist.barrier()\nlog(e)", [103]),
        ("> if rank == 0:\n>     dist.barrier()", [101]),
        ("for e in epochs:\ntry:\nscore = evaluate()\ndist.all_reduce(score)\nexcept Exception:\npass", [103]),
        ("if rank == 0:\nsave()\ndist.barrier()", []),
        ("if rank == 0:\nsave()\ndist.barrier()\nelse:\ndist.barrier()", []),
        ("    if rank == 0:\n        save()\n    dist.barrier()", []),
    ],
)
def test_pasted_fragments(text, lines):
    assert [hazard.place.line for hazard in pasted(text).listed()] == lines


FRAGMENTS = [
    "if rank == 0:",
    "else:",
    "elif x:",
    "try:",
    "except E:",
    "finally:",
    "def f():",
    "@d",
    "dist.barrier()",
    "for a in b:",
    "return",
    "x = (",
    ")",
    "Thanks",
    "if a: b()",
    "class A:",
    "with a:",
]


@settings(deadline=None, max_examples=300, derandomize=True, database=None)
@given(st.lists(st.tuples(st.sampled_from([0, 1, 4, 8]), st.sampled_from(FRAGMENTS)), max_size=10))
def test_any_jumble_of_lines_is_made_to_parse(rows):
    program = pasted("\n".join(" " * indent + text for indent, text in rows))
    assert all(hazard.place.line in file.lines for file, hazard in program.hazards)
    assert [file.text for file in program.files if file.unread] == []
