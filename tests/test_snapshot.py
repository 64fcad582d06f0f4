"""Snapshots of stand-in jobs: real processes with a rank's variables, and no torch. tests/lab has the real ones."""

import json
import os
import subprocess
import sys

import pytest

from nccl_forensics import analyze
from tests import lines
from tests.recipes import run_recipe

C10D = "import time\ndef barrier(seconds):\n    time.sleep(seconds)\n"
JOB = """\
import ctypes, os, sys, time
from torch.distributed.distributed_c10d import barrier
ctypes.CDLL(None).prctl(0x59616D61, -1, 0, 0, 0)  # lets a process that is not its parent read it
def load_batch():
    time.sleep(600)
if os.fork() == 0:
    sys.stdin.read()
    os._exit(0)
print("ready", flush=True)
if os.environ["RANK"] == "1":
    load_batch()
barrier(600)
"""
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere py-spy needs root")


@pytest.fixture
def start_job(tmp_path):
    (tmp_path / "torch" / "distributed").mkdir(parents=True)
    (tmp_path / "torch" / "distributed" / "distributed_c10d.py").write_text(C10D)
    (tmp_path / "torch" / "__init__.py").touch()
    (tmp_path / "train.py").write_text(JOB)
    started = []

    def start(port="29511"):
        shared = {**os.environ, "WORLD_SIZE": "3", "MASTER_PORT": port, "NCCL_DEBUG": "INFO", "HF_TOKEN": "hf_secret"}
        ranks = [
            subprocess.Popen(
                [sys.executable, tmp_path / "train.py"],
                env=shared | {"RANK": str(rank)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
            for rank in range(3)
        ]
        started.extend(ranks)
        assert [process.stdout.readline() for process in ranks] == [b"ready\n"] * 3
        return ranks

    yield start
    for process in started:
        process.kill()
        process.communicate()


@needs_linux
def test_any_worker_leads_to_its_own_job(start_job, command, tmp_path):
    ranks, _other = start_job(), start_job(port="29512")
    status, output, _ = command("snapshot", ranks[2].pid, "--output", tmp_path / "out", "--interval", "0.3")
    assert (status, output[:6]) == (0, "Rank 1")
    assert "train.py:5" in output
    (path,) = (tmp_path / "out").iterdir()
    processes = json.loads(path.read_text())["processes"]
    assert [(each["rank"], each["pid"], len(each["workers"])) for each in processes] == [
        (r, ranks[r].pid, 1) for r in range(3)
    ]
    assert processes[0]["environment"]["NCCL_DEBUG"] == "INFO"
    assert "HF_TOKEN" not in processes[0]["environment"]
    assert [process.poll() for process in ranks] == [None] * 3
    status, _, errors = command("snapshot", "--output", tmp_path / "out")
    assert status == 2
    assert "give a PID" in errors


@needs_linux
def test_refused_tracing_says_how_to_permit_it(start_job, command, tmp_path, monkeypatch):
    (tmp_path / "py-spy").write_text(
        "#!/bin/sh\necho 'Permission Denied: Try running again with elevated permissions' >&2\nexit 1\n"
    )
    (tmp_path / "py-spy").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    status, _, errors = command("snapshot", start_job()[0].pid, "--output", tmp_path / "out")
    assert status == 2
    assert all(remedy in errors for remedy in ("ptrace_scope", "SYS_PTRACE", "nccl-forensics run"))


@needs_linux
def test_the_recipe_for_many_nodes(start_job, tmp_path):
    pid = start_job()[0].pid
    (tmp_path / "slurm-31.out").write_text(lines.steps(4))
    run = run_recipe(
        "live.md", "snapshot across nodes", tmp_path, {"srun": f'shift 5; exec "$@" {pid} --interval 0.3'}, JOB="31"
    )
    assert (run.returncode, run.stdout[:6]) == (0, "Rank 1"), run.stderr
    assert "step 4" in run.stdout


@needs_linux
def test_a_missing_extra_gives_its_install_command(start_job, command, monkeypatch, tmp_path):
    pid = start_job()[0].pid
    monkeypatch.setattr("shutil.which", lambda *names, **path: None)
    assert command("snapshot", pid, "--output", tmp_path) == (
        2,
        "",
        "nccl-forensics: snapshot needs: pip install py-spy\n",
    )


def at(line, function, source="", file="/work/train.py"):
    return {"file": file, "line": line, "function": function, "source": source}


IN_BARRIER = [at(90, "<module>"), at(4100, "barrier", file=lines.C10D)]
IN_BACKWARD = [at(89, "<module>"), at(20, "train", "loss.backward()")]
READING_THE_LOSS = [at(89, "<module>"), at(22, "train", "total += loss.item()")]
PARSING, TOKENIZING = ([at(80, "<module>"), at(line, "prepare")] for line in (7, 8))


def version_1(host, stacks_by_rank):
    """The stored format, written out so that it keeps being read."""
    processes = [
        {"pid": 70 + rank, "rank": rank, "local_rank": rank % 2, "world_size": 4, "environment": {}, "workers": [], "samples": 8, "stacks": stacks, "error": None}
        for rank, stacks in stacks_by_rank.items()
    ]  # fmt: skip
    return json.dumps(
        {
            "nccl_forensics_snapshot": 1,
            "host": host,
            "time": "2026-03-04T10:35:00",
            "interval_s": 3,
            "processes": processes,
        }
    )


@pytest.mark.parametrize(
    ("odd", "rest", "expected"),
    [
        ([PARSING], [IN_BARRIER], ("slow_rank", [3], "failed", "fix_code")),
        ([PARSING, TOKENIZING], [IN_BARRIER], ("slow_rank", [3], "unfinished", "raise_timeout")),
        ([IN_BARRIER], [READING_THE_LOSS], ("uneven_dataset", [3], "failed", "fix_code")),
        ([IN_BACKWARD, PARSING], [IN_BACKWARD], ("no_failure", [], "unfinished", "none")),
        ([IN_BACKWARD], [IN_BACKWARD], ("undetermined", [], "unfinished", "collect_more")),
    ],
)
def test_two_nodes_snapshots_tell_stuck_from_slow_from_running(odd, rest, expected, folder):
    files = {"a.json": version_1("gpu07", {0: rest, 1: rest}), "b.json": version_1("gpu08", {2: rest, 3: odd})}
    verdict = analyze(folder(files)).verdict
    assert (verdict.cause, verdict.culprit_ranks, verdict.outcome, verdict.action) == expected


def test_one_nodes_snapshot_blames_nobody_on_the_other(folder):
    assert (
        analyze(folder({"a.json": version_1("gpu07", {0: [IN_BARRIER], 1: [IN_BARRIER]})})).verdict.culprit_ranks == []
    )
