"""Wrappers, identities, packaging of logs, stack dumps and flight-recorder dumps."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import tarfile
import textwrap
import zipfile

import pytest
import zstandard

from nccl_forensics import analyze, analyze_text
from tests import lines
from tests.conftest import SAMPLES
from tests.lines import ending, traceback

WRAPPERS = {
    "srun": lambda line: " 0: " + line,
    "Open MPI": lambda line: "[1,0]<stderr>:" + line,
    "pdsh and srun": lambda line: "gpu07: 0: " + line,
    "SageMaker": lambda line: "[1,mpirank:0,algo-1]<stdout>:" + line,
    "kubectl": lambda line: "[pod/job-master-0/pytorch] 2026-12-25T14:00:00.117000000Z " + line,
    "compose": lambda line: "trainer-1  | " + line,
    "an unknown prefix": lambda line: "job.main [stderr] " + line,
    "CRI in parts": lambda line: (
        f"2026-12-25T14:00:00.1Z stderr P {line[:50]}\n2026-12-25T14:00:00.1Z stderr F {line[50:]}"
    ),
    "docker": lambda line: json.dumps({"log": line + "\n", "stream": "stderr", "time": "2026-12-25T14:00:00.1Z"}),
    "CloudWatch": lambda line: json.dumps({"timestamp": 1, "message": line}),
}


@pytest.mark.parametrize(
    "sample", ["nccl_rank0_only_barrier", "gloo_uneven_dataset", "nccl_gpu_out_of_memory", "nccl_process_crash"]
)
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_wrapper_changes_nothing(wrapper, sample):
    text = (SAMPLES / sample / "job.log").read_text()
    clean = analyze_text(text).verdict
    wrapped = analyze_text("".join(WRAPPERS[wrapper](line) + "\n" for line in text.split("\n"))).verdict
    assert (wrapped.cause, wrapped.culprit_ranks, wrapped.location) == (
        clean.cause,
        clean.culprit_ranks,
        clean.location,
    )


BARE = traceback(None, "KeyError: 3", (20, "train"))


@pytest.mark.parametrize(
    ("log", "culprits"),
    [
        (textwrap.indent(BARE, "[default3]:"), []),
        (textwrap.indent(BARE, "[default1]:") + ending([-15, 1], first_rank=8), [9]),
        (textwrap.indent(BARE, "3: "), []),
        (textwrap.indent(BARE, "[1,5]<stderr>:"), [5]),
        ("[1,1]<stderr>:" + lines.timeout(9).split("\n")[1] + "\n" + textwrap.indent(BARE, "[1,5]<stderr>:"), []),
        ("[rank0]:[titan] step: 1\n" + textwrap.indent(BARE, "[rank0]:"), []),
        (textwrap.indent(traceback(8, "KeyError: 3"), "[rank0]:"), [8]),
        (
            "- (ip=10.0.0.7, pid=41) world_rank=11, local_rank=3, node_rank=1\n"
            + textwrap.indent(BARE, "(Worker pid=41, ip=10.0.0.7) "),
            [11],
        ),
        (textwrap.indent(BARE, "(VllmWorker rank=3 pid=41) "), []),
        ("E0304 10:41:02.1 9 api.py:8] failed (exitcode: -11) local_rank: 2 (pid: 7) of binary: python\n", []),
    ],
)
def test_only_a_global_rank_is_named(log, culprits):
    verdict = analyze_text(log).verdict
    assert (verdict.culprit_ranks, verdict.outcome) == (culprits, "failed")


@pytest.mark.parametrize(
    ("name", "culprits"),
    [("rank3.log", [3]), ("rank_3/err.txt", [3]), ("lora_rank8.log", []), ("lora_rank8/job.log", [])],
)
def test_a_rank_in_a_file_name(name, culprits, folder):
    assert analyze(folder({name: BARE})).verdict.culprit_ranks == culprits


def test_a_log_folders_number_is_a_local_rank(folder):
    files = {
        "b/attempt_0/1/stderr.log": BARE,
        "b/attempt_0/0/stderr.log": lines.timeout(8),
        "a/attempt_0/1/stderr.log": lines.timeout(1),
    }
    assert analyze(folder(files)).verdict.culprit_ranks == [9]


def as_tar(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def as_zip(files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def each(suffix, compress):
    return lambda files: {name + suffix: compress(content) for name, content in files.items()}


PACKAGINGS = {
    "gzip": each(".gz", gzip.compress),
    "bzip2": each(".bz2", bz2.compress),
    "xz": each(".xz", lzma.compress),
    "zstd": each(".zst", zstandard.compress),
    "tar.zst": lambda files: {"all.tar.zst": zstandard.compress(as_tar(files))},
    "zip": lambda files: {"all.zip": as_zip(files)},
    "zip in tgz": lambda files: {
        "all.tgz": gzip.compress(as_tar({"in.zip": as_zip(each(".gz", gzip.compress)(files))}))
    },
}


@pytest.mark.parametrize("packaging", PACKAGINGS)
def test_packaged_logs_and_dumps_are_read_in_place(packaging, folder):
    files = {path.name: path.read_bytes() for path in (SAMPLES / "nccl_uneven_cold_start").iterdir()}
    verdict = analyze(folder(PACKAGINGS[packaging](files))).verdict
    assert (verdict.cause, verdict.culprit_ranks) == ("uneven_dataset", [2])


def py_spy(pid, *frames):
    return (
        f'Process {pid}: python train.py\nPython v3.11.7 (/bin/python)\n\nThread {pid} (idle): "MainThread"\n'
        + "".join(f"    {frame}\n" for frame in frames)
    )


def test_py_spy_stacks_find_their_ranks_by_pid(folder):
    waiting = ("backward (torch/_tensor.py:600)", "train (train.py:20)", "<module> (train.py:90)")
    loading = ("__getitem__ (data.py:14)", "train (train.py:18)", "<module> (train.py:90)")
    stacks = "".join(py_spy(1000 + rank, *(loading if rank == 2 else waiting)) for rank in range(4))
    verdict = analyze(
        folder({"job.log": "".join(lines.init(rank, 4) for rank in range(4)), "stacks.txt": stacks})
    ).verdict
    assert (verdict.cause, verdict.culprit_ranks, verdict.location.line) == ("slow_rank", [2], 14)


def faulthandler(header, *frames):
    other = 'Thread 0x00007f01 (most recent call first):\n  File "/usr/lib/python3.12/threading.py", line 9 in _bootstrap\n\n'
    main = "".join(f'  File "{file}", line {line} in {function}\n' for file, line, function in frames)
    return f"{header}{other}Thread 0x00007f02 (most recent call first):\n{main}"


def test_the_faulthandler_files_that_the_advice_asks_for(folder):
    aborted = faulthandler("Fatal Python error: Aborted\n\n", ("train.py", 22, "train"), ("train.py", 90, "<module>"))
    files = {f"stacks_rank{rank}.txt": aborted for rank in (0, 2, 3)}
    files["stacks_rank1.txt"] = faulthandler("", ("train.py", 7, "save_model"), ("train.py", 91, "<module>"))
    files["train.log"] = lines.timeouts([0, 2, 3]) + ending([-6, -15, -6, -6])
    verdict = analyze(folder(files)).verdict
    assert (verdict.cause, verdict.culprit_ranks, verdict.action, verdict.location.line) == (
        "slow_rank",
        [1],
        "raise_timeout",
        7,
    )


def test_a_notebooks_traceback():
    log = "KeyError      Traceback (most recent call last)\nCell In[1], line 4\n----> 4 go()\nFile ~/work/run.py:30, in evaluate(model)\n---> 30 x[3]\nKeyError: 3\n"
    verdict = analyze_text(log).verdict
    assert (verdict.cause, verdict.location.line) == ("evaluate_exception", 30)


RAS_COUNTS = (
    "#1-0 (11c1a2b3c4d5e6f7) MISMATCH\n  Communicator ranks have different AllReduce operation counts\n"
    "  3 ranks have launched up to operation 912\n"
    "  Rank 2 has launched up to operation 911 -- GPU 2 managed by process 1002 on node 10.0.0.7\n"
)
RAS_DEAD = "DEAD\n  1 job process is considered dead (unreachable via the RAS network)\n  Process 1002 on node 10.0.0.7 managing GPU 2\n"
RAS_JSON = '{"communicators": [{"hash": "0x1", "missing_ranks_count": 1, "ranks": [], "missing_ranks": [{"rank": 2, "host": "10.0.0.7", "pid": 1002, "nvml_dev": 2\n "status": {"considered_dead": true}}]}]}'


@pytest.mark.parametrize(
    ("report", "culprits", "suspects"), [(RAS_COUNTS, [], [2]), (RAS_DEAD, [2], []), (RAS_JSON, [2], [])]
)
def test_ncclras_reports(report, culprits, suspects, folder):
    verdict = analyze(folder({"job.log": "".join(lines.init(rank, 4) for rank in range(4)), "ras.txt": report})).verdict
    assert (verdict.culprit_ranks, verdict.suspect_ranks) == (culprits, suspects)


GROUPS = {"0": [0, 1, 2, 3], "1": [0, 1], "2": [2, 3], "3": [0, 2], "4": [1, 3]}


def dump(rank, *calls, created=1.7e18):
    """`calls` are (group, number, state), oldest first, in a ring that has wrapped."""
    mine = [name for name, members in GROUPS.items() if rank in members]
    entries = [
        {"record_id": 5000 + index, "pg_id": mine.index(group), "process_group": (group, "undefined"), "collective_seq_id": number,
         "p2p_seq_id": 0, "profiling_name": "nccl:all_reduce", "time_created_ns": int(created), "input_sizes": [[4096]],
         "input_dtypes": ["Float"], "state": state, "retired": state == "completed", "timeout_ms": 600_000, "is_p2p": False}
        for index, (group, number, state) in enumerate(calls)
    ]  # fmt: skip
    status = {
        str(mine.index(group)): {
            "last_enqueued_collective": number,
            "last_completed_collective": number - (state != "completed"),
        }
        for group, number, state in calls
    }
    config = {name: {"name": name, "desc": "undefined", "ranks": str(GROUPS[name])} for name in mine}
    return {"version": "2.10", "pg_config": config, "pg_status": status, "entries": entries}


DONE, STUCK = "completed", "scheduled"
SPREADING = {
    0: dump(0, ("1", 6, DONE), ("3", 6, STUCK)),
    1: dump(1, ("1", 6, DONE), ("4", 6, STUCK)),
    2: dump(2, ("2", 6, STUCK), ("3", 6, STUCK)),
    3: dump(3, ("2", 5, DONE), ("4", 5, DONE)),
}


def pickled(dumps, prefix="trace_"):
    return {f"{prefix}{rank}": pickle.dumps(each, protocol=2) for rank, each in dumps.items()}


@pytest.mark.parametrize(
    "files",
    [
        pickled(SPREADING),
        pickled(SPREADING, "run7/any-prefix."),
        {f"r_{r}.json": json.dumps(d) for r, d in SPREADING.items()},
    ],
)
def test_waits_are_followed_across_groups(files, folder):
    report = analyze(folder(files))
    assert (report.verdict.cause, report.verdict.culprit_ranks) == ("slow_rank", [3])
    assert {"waiting_rank_ranges": [[0, 0]], "group": "3", "awaited_rank_ranges": [[2, 2]]} in report.to_dict()["chain"]


@pytest.mark.parametrize(("lost", "culprits"), [(1, [3]), (3, [])])
def test_a_missing_dump_is_no_evidence_against_anyone(lost, culprits, folder):
    assert analyze(folder(pickled({r: d for r, d in SPREADING.items() if r != lost}))).verdict.culprit_ranks == culprits


def test_a_dump_from_an_earlier_run_is_set_aside(folder):
    report = analyze(folder(pickled(SPREADING | {1: dump(1, ("1", 2, DONE), ("4", 2, DONE), created=1.6e18)})))
    assert report.verdict.culprit_ranks == [3]
    assert "earlier run" in " ".join(report.to_dict()["notes"])


def test_a_cycle_is_reported_as_one(folder):
    dumps = {
        0: dump(0, ("1", 6, STUCK)),
        1: dump(1, ("4", 6, STUCK)),
        2: dump(2, ("3", 6, STUCK)),
        3: dump(3, ("2", 6, STUCK)),
    }
    verdict = analyze(folder(pickled(dumps))).verdict
    assert ("cycle" in verdict.summary, verdict.culprit_ranks) == (True, [])


def test_the_oldest_dump_format(folder):
    def entries(*states):
        return [
            {
                "pg_id": 0,
                "seq_id": 7 + i,
                "profiling_name": "nccl:all_reduce",
                "input_sizes": [[900]],
                "state": state,
                "retired": state == DONE,
            }
            for i, state in enumerate(states)
        ]

    assert analyze(
        folder(pickled({0: entries(DONE, STUCK), 1: entries(DONE), 2: entries(DONE, STUCK)}))
    ).verdict.culprit_ranks == [1]


def test_an_empty_dump_is_no_data(folder):
    empty = {"version": "2.4", "pg_config": {}, "pg_status": {}}
    assert (
        analyze(folder(pickled({1: empty, 2: empty}) | {"job.log": lines.timeouts([0, 3])})).verdict.culprit_ranks == []
    )


def test_a_dump_never_runs_code(folder, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    report = analyze(folder({"trace_0": pickle.dumps({"entries": [Trap()]}, protocol=2), "job.log": lines.timeout(1)}))
    assert not (tmp_path / "ran").exists()
    assert "only plain data" in report.to_dict()["coverage"]["skipped"][0]["reason"]
