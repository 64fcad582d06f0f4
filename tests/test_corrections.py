"""A diff is offered only where it keeps the program's meaning, and `git apply` takes it. The lab runs the results."""

import subprocess
import textwrap

import pytest

from nccl_forensics.hazards import load_program
from nccl_forensics.hazards.corrections import correction
from nccl_forensics.hazards.patches import patch_of

HEAD = """\
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, DistributedSampler
rank = dist.get_rank()
model = torch.nn.parallel.DistributedDataParallel(net)
def save_and_wait():
    torch.save(model, "last.pt")
    dist.barrier()
def save_if_best(score):
    if score > best:
        dist.barrier()
def wait_and_save():
    dist.barrier()
    save_and_wait()
for step, batch in enumerate(DataLoader(data, sampler=DistributedSampler(data))):
    loss = model(batch)
"""
PERIODIC = "if step % 5 == 0 and rank == 0:\n    torch.save(model, path)\n    dist.barrier()"


def program(body):
    return HEAD + textwrap.indent(body, "    ") + "\n"


@pytest.fixture
def patched(tmp_path):
    """The file after `git apply`, or None if no diff is offered."""

    def apply(content):
        (tmp_path / "src").mkdir()
        file = tmp_path / "src/my train.py"
        file.write_bytes(content.encode())
        source, hazard = max(load_program([str(tmp_path)], []).hazards, key=lambda each: each[1].sure)
        edit = correction(source, hazard)
        assert file.read_bytes() == content.encode()
        if edit:
            subprocess.run(["git", "apply"], input=patch_of(source, edit).encode(), cwd=tmp_path, check=True)
            assert load_program([str(tmp_path)], []).listed() == []
        return edit and file.read_bytes().decode()

    return apply


@pytest.mark.parametrize(
    ("faulty", "fixed"),
    [
        (PERIODIC, "if step % 5 == 0:\n    if rank == 0:\n        torch.save(model, path)\n    dist.barrier()"),
        ("if rank == 0:\n    dist.barrier()", "dist.barrier()"),
        (
            "if rank == 0:\n    print(1)\n    # all wait\n    dist.barrier()\n    print(2)",
            "if rank == 0:\n    print(1)\n# all wait\ndist.barrier()\nif rank == 0:\n    print(2)",
        ),
        (
            "if rank == 0:\n    total = loss.detach().clone()\n    dist.all_reduce(total)\n    print(total)",
            "total = loss.detach().clone()\ndist.all_reduce(total)\nif rank == 0:\n    print(total)",
        ),
        (
            "if rank == 0:\n    save_and_wait()",
            "if rank == 0:\n    save_and_wait()\nelse:\n    dist.barrier()  # meets the one in save_and_wait()",
        ),
        (
            "if rank == 0 and step % 5 == 0:\n    save_and_wait()",
            "if step % 5 == 0:\n    if rank == 0:\n        save_and_wait()\n    else:\n        dist.barrier()  # meets the one in save_and_wait()",
        ),
    ],
    ids=["keeps the period", "alone", "keeps the order", "with its input", "one rank writes", "a periodic helper"],
)
def test_a_call_leaves_its_guard(patched, faulty, fixed):
    assert patched(program(faulty)) == program(fixed)


def test_a_skip_is_put_to_a_vote(patched):
    fixed = patched(program("if loss.isnan():\n    continue\nloss.backward()"))
    assert "dist.all_gather_object(votes, votes[0])\n    if any(votes):\n        continue" in fixed


@pytest.mark.parametrize(
    "form",
    [lambda text: text.replace("\n", "\r\n"), lambda text: text.replace("    ", "\t"), str.rstrip, "\ufeff{}".format],
    ids=["CRLF", "tabs", "no last line end", "byte-order mark"],
)
def test_a_file_keeps_its_form(patched, form):
    fixed = program("if step % 5 == 0:\n    if rank == 0:\n        torch.save(model, path)\n    dist.barrier()")
    assert patched(form(program(PERIODIC))).rstrip() == form(fixed).rstrip()


@pytest.mark.parametrize(
    "body",
    [
        "if rank == 0:\n    save_if_best(loss)",
        "if rank == 0:\n    wait_and_save()",
        "if rank == 0:\n    for path in paths:\n        save_and_wait()",
        "if rank == 0 and loss < best:\n    dist.barrier()",
        "if rank == 0:\n    if step % 5 == 0:\n        dist.barrier()",
        "if rank == 0:\n    dist.all_reduce(loss)",
        "if rank == 0:\n    score = evaluate(model)\n    dist.all_reduce(score)",
        "if rank == 0:\n    seen = torch.zeros(1)\nif rank == 0:\n    total = seen.clone()\n    dist.all_reduce(total)",
        "if rank == 0: dist.barrier()",
        'if rank == 0 and step % 5 == 0:\n    print("""a\n    b""")\n    dist.barrier()',
        "if loss.isnan():\n    continue\ndist.all_gather(scores, loss)",
        "if loss < 0.1:\n    torch.save(model, path)\n    break\nloss.backward()",
        "try:\n    loss.backward()\nexcept RuntimeError:\n    pass",
    ],
    ids=[
        "a helper that may not wait", "a helper that waits twice", "a helper in a loop",
        "a rank's own value", "an inner test", "a shared tensor", "rank 0's work",
        "rank 0's variable", "one line", "a long string", "samples left unscored", "all would save", "a handler",
    ],
)  # fmt: skip
def test_no_diff_where_the_meaning_could_change(patched, body):
    assert patched(program(body)) is None
