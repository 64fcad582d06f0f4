"""Real torch.distributed jobs with an injected fault: on NCCL where there is a GPU, and otherwise on Gloo."""

import re

import pytest
import torch

import nccl_forensics
from nccl_forensics.diagnosis.wording.explain import page
from tests.lab.runs import RUNS, run_to_end

HAS_GPU = torch.cuda.is_available()
AROUND_THE_SNIPPET = """\
import logging
import torch
import torch.distributed as dist
from common import DEVICE as device, batches, build, count_correct, finish, start, train_step

def evaluate(model):
    if rank == 1:
        raise KeyError("no such label")
    return count_correct(model.module, batches(2))

{snippet}
rank = start()
train(*build(), batches(5 if rank == 2 and {uneven} else 6))
finish()
"""


@pytest.mark.parametrize("run", RUNS, ids=lambda run: run.name)
def test_the_injected_rank_and_cause_are_found(run, tmp_path):
    if run.needs_gpu and not HAS_GPU:
        pytest.skip("needs NCCL")
    run_to_end(run.command, tmp_path, run.env | (run.gpu_env if HAS_GPU else {}))
    report = nccl_forensics.analyze(tmp_path / "logs")
    assert (report.verdict.cause, report.verdict.culprit_ranks) == (run.cause, run.culprits), str(report)


@pytest.mark.parametrize("cause", ["uneven_dataset", "rank0_only_barrier", "evaluate_exception"])
@pytest.mark.parametrize("version", ["Faulty", "Fixed"])
def test_the_code_that_explain_prints(cause, version, tmp_path):
    snippet = re.search(rf"## {version} code\n\n```python\n(.*?)```", page(cause), re.DOTALL)[1]
    (tmp_path / "job.py").write_text(AROUND_THE_SNIPPET.format(snippet=snippet, uneven=cause == "uneven_dataset"))
    status = run_to_end("job.py", tmp_path, jobs=tmp_path)
    outcome = nccl_forensics.analyze(tmp_path / "logs").verdict.outcome
    assert (status, outcome) == ((0, "completed") if version == "Fixed" else (1, "failed"))
