"""Snapshots of real jobs, taken long before any timeout."""

import json
import subprocess
import sys
import time

import psutil
import pytest

import nccl_forensics
from tests.lab.runs import JOBS, launched


def snapshot_of(script, last_words, folder):
    with launched(script, folder, {"LAB_TIMEOUT": "900", "HF_TOKEN": "hf_secret"}) as launcher:
        log, deadline = folder / "logs" / "job.log", time.monotonic() + 180
        while log.read_text().count(last_words) < 4:
            assert launcher.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.5)
        time.sleep(3)
        before = psutil.Process(launcher.pid).children(recursive=True)
        command = [sys.executable, "-m", "nccl_forensics", "snapshot", str(launcher.pid), "--output", folder / "stacks"]
        run = subprocess.run(command, capture_output=True, text=True)
        assert run.returncode == 0, run.stderr
        assert launcher.poll() is None
        assert all(process.status() not in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE) for process in before)
    (path,) = (folder / "stacks").iterdir()
    assert "hf_secret" not in path.read_text()
    return nccl_forensics.analyze(folder / "stacks").verdict, json.loads(path.read_text()), run.stdout


@pytest.mark.parametrize(
    ("cause", "last_words", "rank", "code"),
    [
        ("slow_rank", "step 5", 1, "time.sleep(3600)"),
        ("rank0_only_barrier", "step 3", 0, "dist.barrier()"),
        ("uneven_dataset", "step 5", 2, "dist.barrier()"),
    ],
)
def test_names_the_rank_and_its_line(cause, last_words, rank, code, tmp_path):
    verdict, _, printed = snapshot_of(f"{cause}.py", last_words, tmp_path)
    assert (verdict.cause, verdict.culprit_ranks) == (cause, [rank]), printed
    line = [text.strip() for text in (JOBS / f"{cause}.py").read_text().split("\n")].index(code) + 1
    assert f"{cause}.py:{line}" in printed


def test_a_running_job_is_not_called_hung(tmp_path):
    verdict, document, printed = snapshot_of("endless.py", "step 0", tmp_path)
    assert (verdict.cause, verdict.outcome) == ("no_failure", "unfinished"), printed
    assert [(each["rank"], len(each["workers"])) for each in document["processes"]] == [(rank, 1) for rank in range(4)]
