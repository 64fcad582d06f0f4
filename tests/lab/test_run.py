"""`nccl-forensics run` around real jobs on Gloo. LAB_PYTHON names the job's Python, which need not have this package."""

import contextlib
import functools
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.lab.runs import free_port

PYTHON = os.environ.get("LAB_PYTHON", sys.executable)
ROOT = Path(__file__).parents[2]
# The package need not be installed, and PYTHONPATH would show it to the job.
PRODUCT = [
    sys.executable,
    "-c",
    f"import sys; sys.path[0] = {str(ROOT)!r}; from nccl_forensics.cli import main; main()",
]
WATCHED = Path(__file__).with_name("watched")
STALL_S, PAUSE_S, LIMIT_S = 3, 8, 240
STOPPED = 124
REPORT = "To see this again"
TORCHRUN = "-m torch.distributed.run --master_addr=127.0.0.1 --master_port={port}"
TWO, THREE = f"{TORCHRUN} --nproc_per_node=2", f"{TORCHRUN} --nproc_per_node=3"
# Without --multi_gpu, accelerate starts several processes only through MPI. The program still asks for the CPU.
ACCELERATE = "-m accelerate.commands.launch --multi_gpu --num_processes=2 --main_process_port={port}"
DEEPSPEED = "-m deepspeed.launcher.runner --include=localhost:0,1 --master_addr=127.0.0.1 --master_port={port}"


@functools.cache
def holds(condition):
    """In the job's Python."""
    program = f"import sys; from importlib.util import find_spec; print(bool({condition}))"
    return subprocess.check_output([PYTHON, "-c", program], text=True).strip() == "True"


def skip_unless_runnable(command):
    for library in ("torch", "accelerate", "lightning", "transformers", "deepspeed"):
        if (library == "torch" or library in command) and not holds(f"find_spec('{library}')"):
            pytest.skip(f"needs {library}")
    if "compiled" in command and not holds("hasattr(__import__('torch'), 'compile')"):
        pytest.skip("needs torch.compile")


class Launch:
    def __init__(self, command, folder, prefix, port):
        environment = os.environ | {
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": "1",
            "CUDA_VISIBLE_DEVICES": "",
            "LOCAL_SIZE": "2",  # how many devices DeepSpeed takes a CPU for
            "HF_HUB_OFFLINE": "1",
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": str(port),
            "LAB_PAUSE": str(PAUSE_S if prefix else 0),
        }
        self._log = folder.parent / f"console_{len(list(folder.parent.glob('console_*')))}.txt"
        with self._log.open("wb") as log:
            self.process = psutil.Popen(
                [*prefix, PYTHON, *command.format(port=port).split()],
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
            )

    @property
    def printed(self):
        return self._log.read_text(errors="replace")

    @property
    def report(self):
        """On one line, however it was wrapped."""
        return " ".join(self.printed.partition(REPORT)[2].split())

    def status(self):
        with contextlib.suppress(psutil.TimeoutExpired):
            return self.process.wait(LIMIT_S)
        pytest.fail(f"the job did not end:\n{self.printed}")

    def await_in_the_report(self, text):
        deadline = time.monotonic() + LIMIT_S
        while text not in self.report:
            assert self.process.poll() is None and time.monotonic() < deadline, self.printed
            time.sleep(0.2)

    def kill(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            for process in [*self.process.children(recursive=True), self.process]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.wait()


class Lab:
    """A user's folder, with the programs in it."""

    def __init__(self, parent):
        self.folder, self.launches = shutil.copytree(WATCHED, parent / "job"), []

    def start(self, command, on_stall="stop", output="records", port=None, is_watched=True):
        skip_unless_runnable(command)
        run = [*PRODUCT, "run", "--output", output, "--stall", str(STALL_S), "--on-stall", on_stall, "--"]
        self.launches.append(Launch(command, self.folder, run if is_watched else [], port or free_port()))
        return self.launches[-1]

    def start_two_nodes(self, program, outputs):
        """Ranks 0 and 1 are on the first, and rank 2 on the second."""
        port = free_port()
        return [
            self.start(
                f"{TORCHRUN} --nnodes=2 --node_rank={node} --nproc_per_node={2 - node} {program}",
                output=output,
                port=port,
            )
            for node, output in enumerate(outputs)
        ]

    def analysis(self, *arguments):
        command = [*PRODUCT, "analyze", *(arguments or ["records"]), "--source", ".", "--format", "json"]
        return json.loads(subprocess.check_output(command, cwd=self.folder))

    def blame(self, *arguments):
        verdict = self.analysis(*arguments)["verdict"]
        return verdict["cause"], verdict["culprit_ranks"]

    def survivors(self):
        return [each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == str(self.folder)]


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    for launch in lab.launches:
        launch.kill()


def place_of(comment):
    (place,) = (
        f"{path.name}:{number}"
        for path in WATCHED.glob("*.py")
        for number, line in enumerate(path.read_text().splitlines(), 1)
        if line.endswith(f"# {comment}")
    )
    return place


def results_of(job):
    return sorted(re.findall(r"rank \d of \d ends with weights \w+", job.printed))


def lines_of(job):
    """Ranks print in any order, and torch's log lines have a time and a pid."""
    return sorted(re.sub(r"[IWE]\d{4} [\d:.]+ +\d+ ", "", line) for line in job.printed.splitlines())


def assert_left_alone(lab, job):
    assert job.status() == 0, job.printed
    assert "nccl-forensics" not in job.printed
    ranks = [re.findall(r"\d", result)[:2] for result in results_of(job)]
    assert len(ranks) > 1 and ranks == [[str(rank), str(len(ranks))] for rank in range(len(ranks))], job.printed
    assert lab.blame() == ("no_failure", [])


def assert_stopped_and_explained(lab, job, cause, rank, comment=None):
    assert job.status() == STOPPED, job.printed
    assert lab.survivors() == []
    assert job.printed.count(REPORT) == 1
    assert lab.blame() == (cause, [rank]), job.printed
    assert cause in job.report and f"rank {rank}" in job.report.lower(), job.printed
    if comment:
        assert place_of(comment) in job.report, job.printed


COMPARED = {
    "torchrun": f"{TWO} well.py two_epochs",
    "spawn": "well.py two_epochs spawn 2",
    "loader_workers": f"{TWO} well.py loader_workers",
    "caught_errors": f"{TWO} well.py caught_errors",
}
HEALTHY = {
    "fork": "well.py two_epochs fork 2",
    "subgroups": f"{THREE} well.py subgroups",
    "send_recv": f"{TWO} well.py pipeline",
    "overlapped": f"{TWO} well.py overlapped",
    "joined": f"{TWO} well.py joined",
    "last_save": f"{TWO} well.py last_save",
    "compiled": f"{TWO} well.py compiled",
    "accelerate": f"{ACCELERATE} libraries.py accelerate well",
    "lightning": "libraries.py lightning well",
    "transformers": f"{TWO} libraries.py transformers well",
}
HUNG = {
    "torchrun": (f"{THREE} unwell.py uneven", "uneven_dataset", 1, None),
    "spawn": ("unwell.py lone_barrier spawn 3", "rank0_only_barrier", 0, "lone barrier"),
    "accelerate": (f"{ACCELERATE} libraries.py accelerate hung", "rank0_only_barrier", 0, "lone wait"),
    "lightning": ("libraries.py lightning hung", "conditional_collective", 1, "lone gather"),
    "deepspeed": (f"{DEEPSPEED} --no_local_rank libraries.py deepspeed hung", "slow_rank", 1, "stuck step"),
    "loader_worker": (f"{TWO} unwell.py stuck_worker", "slow_rank", 1, "stuck read"),
    "subgroup": (f"{THREE} unwell.py stuck_in_a_subgroup", "slow_rank", 2, "stuck member"),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_job_raises_no_alarm(name, lab):
    assert_left_alone(lab, lab.start(HEALTHY[name]))


@pytest.mark.parametrize("name", COMPARED)
def test_a_healthy_job_prints_and_learns_the_same_as_unwatched(name, lab):
    watched = lab.start(COMPARED[name])
    assert_left_alone(lab, watched)
    plain = lab.start(COMPARED[name], is_watched=False)
    assert plain.status() == 0, plain.printed
    assert lines_of(watched) == lines_of(plain)


@pytest.mark.parametrize("name", HUNG)
def test_a_hang_is_stopped_and_explained(name, lab):
    command, *expected = HUNG[name]
    assert_stopped_and_explained(lab, lab.start(command), *expected)


@pytest.mark.parametrize("scenario", ["swallowed", "logged", "in_finally"])
def test_a_caught_error_is_named_with_its_line(scenario, lab):
    if scenario == "swallowed" and not holds("sys.version_info >= (3, 12)"):
        pytest.skip("needs Python 3.12")
    if scenario == "in_finally" and not holds("sys.version_info >= (3, 10)"):
        pytest.skip("needs Python 3.10")
    job = lab.start(f"{TWO} unwell.py {scenario}")
    assert_stopped_and_explained(lab, job, "evaluate_exception", 1, "missing label")
    assert "KeyError" in job.report


def test_a_save_that_the_others_wait_out_is_reported_and_then_forgotten(lab):
    job = lab.start(f"{TWO} unwell.py long_save", on_stall="report")
    job.await_in_the_report("slow_rank")
    assert lab.blame() == ("slow_rank", [0])
    (lab.folder / "disk_is_back").touch()
    assert job.status() == 0, job.printed
    assert (job.printed.count(REPORT), job.printed.count("the stall ended"), len(results_of(job))) == (1, 1, 2)
    assert lab.blame() == ("no_failure", [])


def test_two_nodes_that_share_a_folder_give_one_report(lab):
    nodes = lab.start_two_nodes("unwell.py stuck", ["records", "records"])
    assert [node.status() for node in nodes] == [STOPPED, STOPPED]
    (reporter,) = (node for node in nodes if REPORT in node.printed)
    assert_stopped_and_explained(lab, reporter, "slow_rank", 2, "stuck rank")


def test_the_folders_of_two_nodes_are_analysed_together(lab):
    waiting, lagging = lab.start_two_nodes("unwell.py stuck", ["node0", "node1"])
    assert waiting.status() == STOPPED, waiting.printed
    # With no folder in common, nothing tells the second node to stop. A scheduler would.
    lagging.process.terminate()
    assert lagging.status() != 0
    verdict = lab.analysis("node0", "node1")["verdict"]
    assert (verdict["cause"], verdict["culprit_ranks"]) == ("slow_rank", [2])
    assert f"{Path(verdict['location']['file']).name}:{verdict['location']['line']}" == place_of("stuck rank")


def test_restarts_are_attempts(lab):
    job = lab.start(f"{TWO} --max_restarts=1 --monitor_interval=0.5 unwell.py fails_once")
    assert job.status() == 0, job.printed
    attempts = [(each["cause"], each["culprit_ranks"]) for each in lab.analysis()["attempts"]]
    assert attempts == [("rank_exception", [1]), ("no_failure", [])]
    assert lab.blame("records", "--attempt", "0") == ("rank_exception", [1])
