"""Diagnosis with the training code at hand."""

import json
import re
import shlex

import pytest

import nccl_forensics
from nccl_forensics import cli
from tests.lines import ALL_REDUCE, BACKWARD, BARRIER, GLOO_TIMEOUT, dump_signal, timeout, timeouts

PROGRAM = """\
import torch.distributed as dist
def evaluate(score):
    dist.all_reduce(score)
def main():
    for epoch in range(3):
        for batch in loader:
            model(batch).backward()
{}
main()
"""
GUARDED = PROGRAM.format(
    "        if dist.get_rank() == 0:\n            upload(token='abcdef123456')\n            dist.barrier()"
)
UNGUARDED = PROGRAM.format("        if dist.get_rank() == 0:\n            write()\n        dist.barrier()")
SWALLOWING = PROGRAM.format("        try:\n            evaluate(score)\n        except Exception:\n            pass")
RANK_0_IN_A_SCALAR = timeout(0, numel=1) + timeouts([1, 2, 3])


def stack(rank, program, *calls, inner=(), error=GLOO_TIMEOUT):
    """`calls` are (function, the start of its line in `program`), below <module>."""
    lines = [line.strip() for line in program.split("\n")]
    text = ["Traceback (most recent call last):"]
    for function, call in [("<module>", "main()"), *calls]:
        number = next(number for number, line in enumerate(lines, 1) if line.startswith(call))
        text += [f'  File "/cluster/run7/train.py", line {number}, in {function}', f"    {lines[number - 1]}"]
    text += [f'  File "{file}", line {line}, in {function}' for file, line, function in inner]
    return "".join(f"[rank{rank}]: {line}\n" for line in [*text, error])


def in_backward(ranks, program):
    return "".join(stack(rank, program, ("main", "model(batch)"), inner=BACKWARD) for rank in ranks)


def at_barrier(rank, program):
    return stack(rank, program, ("main", "dist.barrier"), inner=BARRIER)


@pytest.fixture
def diagnose(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(log, program=None, format="json", **others):
        (tmp_path / "job.log").write_text(log)
        (tmp_path / "src").mkdir(exist_ok=True)
        for name, text in {"train": program or "", **others}.items():
            (tmp_path / f"src/{name}.py").write_text(text)
        assert cli.run(["analyze", "job.log", "--format", format, *(["--source", "src"] if program else [])]) == 0
        output = capsys.readouterr().out
        return json.loads(output)["verdict"] if format == "json" else output

    return run


def blame(verdict):
    return verdict["cause"], verdict["culprit_ranks"]


def test_a_guarded_barrier_on_the_stack_settles_it(diagnose):
    log = at_barrier(0, GUARDED) + in_backward([1, 2], GUARDED)
    verdict = diagnose(log, GUARDED)
    assert (*blame(verdict), verdict["confidence"]) == ("rank0_only_barrier", [0], "high")
    assert verdict["location"] == {"file": "src/train.py", "line": 10}
    assert nccl_forensics.analyze("job.log", source="src").verdict.location.line == 10
    report = diagnose(log, GUARDED, "text")
    assert "every rank takes part" in report
    assert "abcdef123456" not in report


def test_an_unguarded_barrier_speaks_for_uneven_data(diagnose):
    log = at_barrier(0, UNGUARDED) + in_backward([1, 2], UNGUARDED)
    assert diagnose(log)["cause"] == "rank0_only_barrier"
    assert blame(diagnose(log, UNGUARDED)) == ("uneven_dataset", [0])


def test_a_hazard_in_another_script_counts_for_nothing(diagnose):
    log = at_barrier(0, UNGUARDED) + in_backward([1, 2], UNGUARDED)
    assert diagnose(log, UNGUARDED, export=GUARDED)["cause"] == "uneven_dataset"


def test_watchdog_lines_alone_can_fit_a_guard(diagnose):
    assert blame(diagnose(RANK_0_IN_A_SCALAR, GUARDED)) == ("rank0_only_barrier", [0])


def test_a_guard_on_rank_0_does_not_explain_another_rank(diagnose):
    assert blame(diagnose(timeout(2, numel=1) + timeouts([0, 1, 3]), GUARDED)) == ("uneven_dataset", [2])


def test_a_hazard_never_overrides_a_crash(diagnose):
    crash = stack(2, GUARDED, ("main", "model(batch)"), error="ValueError: bad batch")
    verdict = diagnose(crash + at_barrier(0, GUARDED) + in_backward([1], GUARDED), GUARDED)
    assert blame(verdict) == ("rank_exception", [2])
    assert verdict["location"] == {"file": "src/train.py", "line": 7}


def test_ranks_that_wait_for_a_late_member_of_their_branch_are_not_blamed(diagnose):
    program = PROGRAM.format("        if dist.get_rank() == 0 or sharded:\n            dist.barrier()")
    log = "".join(at_barrier(rank, program) for rank in (0, 1, 3))
    assert blame(diagnose(log, program)) == blame(diagnose(log))


def test_a_swallowed_exception(diagnose):
    evaluating = [
        stack(rank, SWALLOWING, ("main", "evaluate("), ("evaluate", "dist.all"), inner=ALL_REDUCE) for rank in (0, 2)
    ]
    log = "".join(evaluating) + in_backward([1], SWALLOWING)
    verdict = diagnose(log, SWALLOWING)
    assert (*blame(verdict), verdict["confidence"]) == ("evaluate_exception", [1], "high")
    assert verdict["location"]["line"] == 9


def test_code_that_has_moved_is_found_and_said_to_have_changed(diagnose):
    log = at_barrier(0, GUARDED) + in_backward([1, 2], GUARDED)
    assert diagnose(log, "\n\n" + GUARDED)["location"]["line"] == 12
    assert "has changed since the run" in diagnose(log, "\n\n" + GUARDED, "text")
    assert "has changed" not in diagnose(log, GUARDED, "text")


def test_pasted_code(diagnose):
    verdict = diagnose(
        RANK_0_IN_A_SCALAR + "My loop:\nfor epoch in range(9):\ntrain()\nif rank == 0:\ndist.barrier()\n"
    )
    assert (*blame(verdict), verdict["location"]) == ("rank0_only_barrier", [0], {"file": "job.log", "line": 13})


def test_a_guess_at_lost_indentation_names_no_rank_by_itself(diagnose):
    verdict = diagnose(timeout(0, numel=1) + "if rank == 0:\nsave()\ndist.barrier()\n")
    assert (verdict["culprit_ranks"], verdict["confidence"]) == ([], "low")


def test_a_save_that_communicates_only_in_some_configurations_is_a_weak_lead(diagnose):
    verdict = diagnose(timeout(0, numel=1) + "if accelerator.is_main_process:\n    accelerator.save_state(path)\n")
    assert (*blame(verdict), verdict["suspect_ranks"], verdict["confidence"]) == ("rank0_only_barrier", [], [0], "low")


def test_a_guarded_rank_that_waits_with_others_for_a_late_one_is_not_blamed(diagnose):
    program = PROGRAM.format(
        "        if dist.get_rank() == 0:\n            dist.barrier()\n        else:\n            plugin.meet()"
    )
    log = at_barrier(0, program) + "".join(
        stack(rank, program, ("main", "plugin.meet"), inner=BARRIER) for rank in (1, 2, 4)
    )
    assert blame(diagnose(timeouts([0, 1, 2, 4], numel=1) + dump_signal(3, 39, 39) + log, program)) == (
        "slow_rank",
        [3],
    )


HEAD = """\
import time, torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel as DDP
from torch.utils.data import DataLoader, DistributedSampler
"""
EPOCHS = (
    HEAD
    + """\
class Net(torch.nn.Module):
    def __init__(self):
        self.body, self.extra = torch.nn.Linear(4, 4), torch.nn.Linear(4, 4)
    def forward(self, x):
        {forward}
        return self.body(x)
def batches(data):
    {batches}
    return loader
def meet():
    dist.barrier()
def main():
    model = DDP(Net())
    for epoch in range(3):
        for batch in batches(data):
            model(batch).backward()
        {after}
main()
"""
)
SAMPLED = "loader = DataLoader(data, sampler=DistributedSampler(data))"
SHARDED = "mine = data[dist.get_rank() :: dist.get_world_size()]\n    loader = DataLoader(mine)"
FILTERED = SAMPLED + "\n    loader = [batch for batch in loader if batch.any()]"


def epochs(forward="pass", batches=SAMPLED, after="dist.all_reduce(score)"):
    return EPOCHS.format(forward=forward, batches=batches, after=after)


def line_at(verdict, program):
    return program.split("\n")[verdict["location"]["line"] - 1].strip()


def after_the_loop(rank, program):
    return stack(rank, program, ("main", "dist.all_reduce"), inner=ALL_REDUCE)


@pytest.mark.parametrize(("batches", "line"), [(SHARDED, "mine = "), (FILTERED, "loader = [")], ids=["shard", "filter"])
def test_the_line_to_edit_is_what_makes_the_loop_uneven(diagnose, batches, line):
    program = epochs(batches=batches)
    verdict = diagnose(after_the_loop(2, program) + in_backward([0, 1], program), program)
    assert blame(verdict) == ("uneven_dataset", [2])
    assert line_at(verdict, program).startswith(line)


def test_the_line_to_edit_is_the_guarded_caller_of_a_shared_helper(diagnose):
    program = epochs(after="if dist.get_rank() == 0:\n            meet()  # saved\n    meet()")
    waiting = stack(0, program, ("main", "meet()  # saved"), ("meet", "dist.barrier"), inner=BARRIER)
    verdict = diagnose(waiting + in_backward([1, 2], program), program)
    assert (*blame(verdict), line_at(verdict, program)) == ("rank0_only_barrier", [0], "meet()  # saved")


def test_the_line_to_edit_is_the_branch_in_forward(diagnose):
    program = epochs(forward="if x.mean() > 0:\n            x = self.extra(x)")
    unused = "RuntimeError: Expected to have finished reduction in the prior iteration before starting a new one."
    log = stack(1, program, ("main", "model(batch)"), error=unused) + in_backward([0, 2], program)
    assert line_at(diagnose(log, program), program) == "if x.mean() > 0:"


@pytest.mark.parametrize(
    ("change", "line"),
    [
        ({"batches": SHARDED}, "mine = "),
        ({"after": "if time.time() > deadline:\n            meet()"}, "meet()"),
        ({"after": "if dist.get_rank() == 0:\n            accelerator.save_state(path)"}, "accelerator.save_state"),
        ({"forward": "if x.mean() > 0:\n            x = self.extra(x)"}, "if x.mean()"),
    ],
    ids=["shard", "clock", "possible", "forward"],
)
def test_a_hazard_near_a_waiting_rank_is_at_least_a_lead(diagnose, change, line):
    program = epochs(**change)
    number = next(number for number, text in enumerate(program.split("\n"), 1) if text.strip().startswith(line))
    assert f"src/train.py:{number}" in diagnose(in_backward([1], program), program, "text")


@pytest.mark.parametrize(
    ("written", "printed"),
    [
        ("model(batch).backward()  # learn", "model(batch).backward()  # learn"),
        (
            "model(\n                batch\n            ).backward()",
            "model(\n[rank1]:         batch\n[rank1]:     ).backward()",
        ),
        (
            "model(\n                batch\n            ).backward()",
            "model(\n[rank1]:     ...<1 lines>...\n[rank1]:     ).backward()",
        ),
        ("model(batch).backward()", "model(batch).backward()\n[rank1]:     ~~~~~~~~~~~~~~~~~~~~~^^"),
        ("model(batch, token='abcdef123456').backward()", "model(batch, token='abcdef123456').backward()"),
        ("model(batch,\t'é').backward()", "model(batch,\t'é').backward()"),
        (f"model({'batch, ' * 90}).backward()", f"model({'batch, ' * 90}).backward()"),
    ],
    ids=["comment", "three lines", "shortened", "carets", "secret", "tab and accent", "long"],
)
def test_an_unchanged_file_is_not_said_to_have_changed(diagnose, written, printed):
    program = GUARDED.replace("model(batch).backward()", written)
    waiting = stack(1, program, ("main", "model("), inner=BACKWARD).replace(written.split("\n")[0], printed)
    report = diagnose(at_barrier(0, program) + waiting, program, "text")
    assert "src/train.py:" in report
    assert "has changed" not in report


def test_the_source_is_suggested_when_the_tracebacks_name_files_that_are_here(diagnose, tmp_path, command):
    log = at_barrier(0, GUARDED) + in_backward([1, 2], GUARDED)
    (tmp_path / "my code").mkdir()
    (tmp_path / "my code/train.py").write_text(GUARDED)
    assert "my code" not in diagnose(log, format="text")
    diagnose(log.replace("/cluster/run7", str(tmp_path / "my code")))
    report = json.loads(command("analyze", "job.log", "--format", "json")[1])
    option = shlex.split(re.search(r"--source .*", "\n".join(report["notes"]))[0])
    status, output, _ = command("analyze", "job.log", "--format", "json", *option)
    assert (status, json.loads(output)["verdict"]["confidence"]) == (0, "high")
    assert "--source" not in command("analyze", "job.log", *option)[1]


def test_a_loop_over_a_distributed_sampler_is_not_uneven(diagnose):
    program = epochs()
    log = after_the_loop(2, program) + in_backward([0, 1], program)
    assert diagnose(log)["cause"] == "uneven_dataset"
    assert diagnose(log, program)["cause"] != "uneven_dataset"


SHARED_OUT = """\
import torch
import torch.distributed as dist
def main():
    model = torch.nn.parallel.DistributedDataParallel(net)
    for batch in data[dist.get_rank() :: dist.get_world_size()]:
        if batch.isnan().any():
            continue
        model(batch).backward()
    dist.barrier()
main()
"""


def test_shares_that_may_well_be_equal_do_not_outweigh_a_skip(diagnose):
    verdict = diagnose(at_barrier(2, SHARED_OUT) + in_backward([0, 1], SHARED_OUT), SHARED_OUT)
    assert (verdict["cause"], verdict["culprit_ranks"]) == ("conditional_collective", [2])


def test_the_rank_that_waits_in_the_skipped_call_is_not_the_one_that_skipped(diagnose):
    program = SHARED_OUT.replace("data[dist.get_rank() :: dist.get_world_size()]", "loader")
    verdict = diagnose(at_barrier(0, program) + at_barrier(1, program) + in_backward([2], program), program)
    assert 2 not in verdict["culprit_ranks"] + verdict["suspect_ranks"]
