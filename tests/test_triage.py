"""Many jobs at once: locally, on a real Dask cluster on loopback, and from a local S3 server."""

import csv
import io
import json
import os
import socket
import subprocess
import sys
import sysconfig
import threading

import pytest

import nccl_forensics
from tests import lines
from tests.conftest import ROOT, SAMPLES
from tests.recipes import run_recipe

JOBS = sorted(f"sample_logs/{path.name}" for path in SAMPLES.iterdir() if path.is_dir())
ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"


@pytest.fixture(autouse=True)
def in_the_project(monkeypatch):
    monkeypatch.chdir(ROOT)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_each_row_is_that_jobs_verdict(command):
    status, output, _ = command("triage", "nowhere", *JOBS, "--format", "json", "--jobs", "2")
    missing, *rows = json.loads(output)["jobs"]
    assert (status, missing["job"], missing["error"]) == (0, "nowhere", "nowhere: no such file or folder")
    assert rows == [{"job": job, **nccl_forensics.analyze(job).to_dict()["verdict"], "error": None} for job in JOBS]


def job_on(hosts, error):
    return "".join(lines.init(rank, 2, host) for rank, host in enumerate(hosts)) + lines.traceback(
        1, error, (20, "train")
    )


def test_only_faults_not_of_the_code_count_against_a_host(command, folder):
    files = {f"bug{n}.log": job_on(["gpu01", "gpu02"], "KeyError: 3") for n in range(5)}
    files |= {f"ecc{n}.log": job_on(["gpu02", "gpu03"], ECC) for n in range(2)} | {
        "other.log": job_on(["gpu03", "gpu01"], "KeyError: 3")
    }
    paths = sorted(folder(files).iterdir())
    frame = nccl_forensics.triage(paths)
    assert frame.attrs["hosts"] == [{"host": "gpu03", "blamed": 2, "with_hardware_evidence": 2, "took_part": 3}]
    assert [(each["cause"], each["where"], len(each["jobs"])) for each in frame.attrs["failures"]] == [
        ("rank_exception", "KeyError at train.py:20", 6),
        ("gpu_hardware", None, 2),
    ]
    assert (frame.cause.dtype, frame.culprit_ranks[0]) == ("category", [1])
    text = command("triage", *paths)[1]
    assert text.startswith("8 of 8 jobs failed; gpu03 is blamed in 2.")
    assert text.endswith("sbatch --exclude=gpu03\n")


def test_csv_cells_are_never_formulas(command, folder, monkeypatch):
    monkeypatch.chdir(folder({"=1+1": lines.timeouts([0, 1]) + lines.timeout(2, numel=1)}))
    (row,) = csv.DictReader(io.StringIO(command("triage", "=1+1", "--format", "csv")[1]))
    assert (row["job"], row["culprit_ranks"], row["evidence"][:2]) == ("'=1+1", "2", "'=")


@pytest.fixture
def cluster(tmp_path):
    dask, address = os.path.join(sysconfig.get_path("scripts"), "dask"), f"tcp://127.0.0.1:{free_port()}"
    quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = [["scheduler", "--host", address, *quiet]]
    commands += [["worker", address, "--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", *quiet]] * 2
    processes = [subprocess.Popen([dask, *each], cwd=tmp_path, stderr=subprocess.DEVNULL) for each in commands]
    try:
        from distributed import Client

        with Client(address, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_dask_gives_the_local_results_even_when_a_worker_dies(cluster, command, tmp_path):
    address, workers = cluster
    for arguments in (["analyze", "sample_logs/nccl_many_groups"], ["triage", "nowhere", *JOBS]):
        assert command(*arguments, "--format", "json", "--dask", address) == command(
            *arguments, "--format", "json", "--jobs", "1"
        )
    # A job behind a pipe holds one worker in mid-task, so that the kill certainly comes midway.
    os.mkfifo(gate := tmp_path / "job.log")

    def kill_the_reader():
        import psutil

        with open(gate, "wb"):
            while not (reading := [w for w in workers if str(gate) in open_paths(psutil.Process(w.pid))]):
                pass
            os.unlink(gate)
            gate.write_text(lines.timeouts([0, 1]) + lines.timeout(2, numel=1))
            reading[0].kill()
            reading[0].wait()

    threading.Thread(target=kill_the_reader, daemon=True).start()
    survived = command("triage", *JOBS[:9], gate, *JOBS[9:], "--format", "json", "--dask", address)
    assert sorted(worker.poll() is None for worker in workers) == [False, True]
    assert survived[:2] == command("triage", *JOBS[:9], gate, *JOBS[9:], "--format", "json", "--jobs", "1")[:2]


def open_paths(process):
    folder = f"/proc/{process.pid}/fd"
    return [os.path.realpath(f"{folder}/{name}") for name in os.listdir(folder)]


def test_an_unreachable_scheduler(command):
    status, _, errors = command("triage", JOBS[0], "--dask", f"tcp://127.0.0.1:{free_port()}")
    assert (status, errors.count("\n")) == (2, 1)
    assert "cannot reach a Dask scheduler" in errors


@pytest.mark.parametrize(
    ("module", "arguments", "remedy"),
    [
        ("distributed", [JOBS[0], "--dask", "tcp://127.0.0.1:1"], "pip install 'dask[distributed]'"),
        ("fsspec", ["s3://logs/31"], "pip install s3fs"),
    ],
)
def test_a_missing_extra_gives_its_install_command(module, arguments, remedy, command, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    status, _, errors = command("analyze", *arguments)
    assert status == 2
    assert remedy in errors


def test_s3(command, monkeypatch):
    import s3fs
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    server.start()
    settings = {"ENDPOINT_URL": f"http://127.0.0.1:{port}", "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test"}
    for name, value in (settings | {"DEFAULT_REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    try:
        storage = s3fs.S3FileSystem()
        storage.mkdir("logs")
        storage.put(str(SAMPLES / "nccl_uneven_cold_start") + "/", "logs/31/", recursive=True)
        verdict = nccl_forensics.analyze("s3://logs/31/").verdict
        assert (verdict.cause, verdict.culprit_ranks) == ("uneven_dataset", [2])
        assert "s3://logs/31/job.log" in [quote.file for quote in verdict.evidence]
        frame = nccl_forensics.triage(["s3://logs/31", "s3://logs/32"])
        assert (frame.cause[0], frame.error[1]) == ("uneven_dataset", "s3://logs/32: no such file or folder")
    finally:
        server.stop()


@pytest.mark.parametrize(
    ("sample", "status", "calls"),
    [
        ("constructed_node_failure", 0, "update JobId=31 ExcNodeList=gpu08\nrequeue 31\n"),
        ("constructed_network_fault", 0, "update JobId=31 ExcNodeList=gpu09\nrequeue 31\n"),
        ("preempted", 0, "requeue 31\n"),
        ("nccl_uneven_dataset", 1, ""),
    ],
)
def test_the_recipe_that_ends_a_batch_script(sample, status, calls, tmp_path):
    preempted = lines.steps(3) + "error: *** JOB 31 ON gpu07 CANCELLED AT 2026-03-04T10:20:04 DUE TO PREEMPTION ***\n"
    (tmp_path / "output").write_text(preempted if sample == "preempted" else (SAMPLES / sample / "job.log").read_text())
    (tmp_path / "calls").touch()
    tools = {"srun": 'cp output "$2"; exit 1', "scontrol": 'echo "$@" >>calls'}
    run = run_recipe("clusters.md", "end of a batch script", tmp_path, tools, SLURM_JOB_ID="31")
    assert (run.returncode, (tmp_path / "calls").read_text()) == (status, calls), run.stderr
