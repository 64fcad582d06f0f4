"""Input that breaks a naive reader. Each must end, keep the good records, and say what it left out."""

import gzip
import os
import random
import signal
import subprocess
import sys

import pytest

from nccl_forensics import InputError, analyze, analyze_text
from nccl_forensics.parsing import grammar, scanner
from nccl_forensics.parsing.budget import Budget
from nccl_forensics.parsing.lines import LineReader
from nccl_forensics.parsing.shapes import HEX
from nccl_forensics.pipeline import diagnose_inputs
from nccl_forensics.reading import find_inputs, limits
from nccl_forensics.timeline import Layout
from tests import lines
from tests.conftest import SAMPLES
from tests.test_clusters import as_tar

HANG = (lines.timeouts([0, 1, 3]) + lines.timeout(2, numel=1)).encode()
MODULE = [sys.executable, "-m", "nccl_forensics"]
BEFORE_THE_HANG = {
    "one endless line": lambda: b"x" * 30_000_000,
    "a million carriage returns": lambda: b"".join(b"\r%d%%|##| %d/9" % (n % 100, n) for n in range(1_000_000)),
    "random bytes after a clean start": lambda: b"starting\n" * 1000 + random.Random(0).randbytes(5_000_000),
    "a run of NULs": lambda: b"\0" * 100_000,
    "text that is not UTF-8": lambda: "Größe: 5 µs\n".encode("latin-1") * 100,
    "unknown NCCL text": lambda: "".join(lines.nccl(0, f"news {n:x}z{n % 977 * 'y'}") for n in range(5000)).encode(),
    "a word that invites backtracking": lambda: b"a." * 8000 + b":1: NCCL WARN " + b"a-" * 8000 + b" Error: \n",
    "a number of 5,000 digits": lambda: (
        lines.timeout(0).replace("SeqNum=40", "SeqNum=" + "7" * 5000).replace("id: 40", "id: x").encode()
    ),
    "a corrupt number seen first": lambda: lines.timeout(0).replace("=40", "=4a").replace(": 40", ": 4a").encode(),
    "thousands of open tracebacks": lambda: b"Traceback (most recent call last):\n" * 9000,
}


@pytest.mark.parametrize("noise", BEFORE_THE_HANG)
def test_the_hang_is_still_found(noise, folder):
    verdict = analyze(folder({"job.log": BEFORE_THE_HANG[noise]() + HANG})).verdict
    assert (verdict.cause, verdict.culprit_ranks) == ("uneven_dataset", [2])


def test_records_inside_an_endless_line(folder):
    log = b"".join(b"x" * 700_001 + record for record in HANG.split(b"\n"))
    assert analyze(folder({"job.log": log})).verdict.culprit_ranks == [2]


@pytest.mark.parametrize("corrupt", [("SeqNum=40", "SeqNum=4a"), ("collective", "c0llective")])
def test_a_corrupt_line_of_a_known_shape_is_rejected(corrupt):
    good = lines.timeout(0).split("\n")[0]
    reader = LineReader("f", Budget())
    assert reader.read(good.encode(), 1)
    assert reader.read(good.replace(*corrupt).encode(), 2) is None


def test_masked_anchors_stay_distinct():
    anchors = {row.anchor.encode() for row in grammar.anchors()}
    assert len({anchor.translate(HEX) for anchor in anchors}) == len(anchors)


def test_a_field_that_ends_inside_a_masked_run_is_not_reused():
    status = lines.timeout(0).split("\n")[1].removesuffix("39")
    reader = LineReader("f", Budget())
    assert [reader.read(f"{status}{end}".encode(), 1)[0][0].last_completed for end in ("811e", "8112")] == [811, 8112]


def test_a_host_glued_to_a_pointer():
    reader = LineReader("f", Budget())
    whole = lines.coll(0, 2, host="f852").strip()
    reader.read(whole.encode(), 1)
    glued = reader.read((whole[: whole.index(" recvbuff")] + lines.coll(1, 2, host="f852").strip()).encode(), 2)
    assert [(call.speaker.host, call.speaker.pid) for call, _ in glued] == [("f852", 1000), ("f852", 1001)]


def test_random_host_names():
    names = ["".join(random.Random(rank).choices("bcdfghjklm0123", k=9)) for rank in range(300)]
    log = "".join(
        f"[pod/job-{name}/main] {line}\n"
        for rank, name in enumerate(names)
        for line in lines.timeout(rank, numel=1 if rank == 7 else 9000).splitlines()
    )
    assert analyze_text(log).verdict.culprit_hosts == [f"job-{names[7]}"]


def test_ever_new_shapes_spend_a_budget_and_the_end_is_still_read(folder, monkeypatch):
    monkeypatch.setattr(scanner, "PARSES_PER_FILE", 50)
    noise = "".join(f"NCCL WARN {''.join(random.Random(n).choices('ghijklmnop', k=400))}\n" for n in range(5500))
    report = analyze(folder({"job.log": noise.encode() + HANG}))
    assert report.verdict.culprit_ranks == [2]
    assert "too many different lines" in report.to_dict()["coverage"]["cut_short"][0]["reason"]


def test_loops_pipes_and_checkpoints_among_the_logs(folder):
    logs = folder({"job.log": HANG, "model.safetensors": "x", "optimizer": b"\x80\x02\x8a\x0a" + bytes(range(256)) * 9})
    (logs / "loop").symlink_to(logs)
    (logs / "itself").symlink_to("itself")
    (logs / "again.log").symlink_to("job.log")
    os.mkfifo(logs / "pipe")
    report = analyze(logs).to_dict()
    assert (report["verdict"]["culprit_ranks"], report["coverage"]["files_read"]) == ([2], 1)
    assert sorted(os.path.basename(each["file"]) for each in report["coverage"]["skipped"]) == [
        "itself",
        "model.safetensors",
        "optimizer",
        "pipe",
    ]


def test_a_file_that_vanishes_is_unseen_and_never_silent(folder):
    logs = folder({f"rank{rank}.log": lines.timeout(rank) for rank in range(4)})
    inputs, skipped = find_inputs([str(logs)])
    (logs / "rank2.log").unlink()
    diagnosis = diagnose_inputs(inputs, skipped, Layout(world_size=4))
    assert diagnosis.verdict.culprit_ranks == []
    assert [os.path.basename(each.file) for each in diagnosis.coverage.skipped] == ["rank2.log"]


def test_a_file_that_grows_is_read_as_far_as_it_had_got(tmp_path):
    (path := tmp_path / "job.log").write_bytes(b"starting\n")
    inputs, skipped = find_inputs([str(path)])
    path.write_bytes(b"starting\n" + HANG + HANG[:70])
    assert diagnose_inputs(inputs, skipped, Layout()).verdict.culprit_ranks == [2]


def test_a_truncated_archive_keeps_its_start_and_proves_no_silence(folder):
    noise = "".join(f"{random.Random(n).random()}\n" for n in range(150_000))
    packed = gzip.compress((lines.timeouts([0, 1, 3]) + lines.ending([-6, -15, -15, -15]) + noise).encode())
    report = analyze(folder({"job.log.gz": packed[:-100]})).to_dict()
    assert (report["verdict"]["outcome"], report["verdict"]["culprit_ranks"]) == ("failed", [])
    assert len(report["coverage"]["cut_short"]) == 1


def test_a_home_that_cannot_be_written(tmp_path):
    (tmp_path / "home").touch()
    environment = os.environ | {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": ""}
    run = subprocess.run([*MODULE, "analyze"], input=HANG, env=environment, capture_output=True)
    assert (run.returncode, run.stdout[:6], run.stderr) == (0, b"Rank 2", b"")


def test_an_absurd_rank_is_refused_by_name():
    with pytest.raises(InputError, match="limit is 2,000,000 ranks"):
        analyze_text(lines.timeout(999_999_999))


def test_a_rank_in_ordinary_output_does_not_enlarge_the_job():
    log = (
        "adapter rank 999999999 step 1\nadapter rank=64 step 2\n"
        + lines.timeouts([0, 1, 3])
        + lines.ending([-6, -15, -15, -15])
    )
    assert analyze_text(log).verdict.culprit_ranks == [2]


@pytest.mark.parametrize(
    ("limit", "value", "files", "message"),
    [
        ("MAX_FILES", 2, dict.fromkeys("abc", "x"), "more than 2 files"),
        ("MAX_FILES", 2, {"a.tar": as_tar(dict.fromkeys("abc", b"x"))}, "more than 2 files"),
        ("MAX_EXPANDED_BYTES", 2**21, {"a.gz": gzip.compress(b"x\n" * 2**21)}, "expands past"),
        ("MAX_ARCHIVE_NESTING", 1, {"a.tar": as_tar({"b.tar": as_tar({"c": b"x"})})}, "nest more than 1 deep"),
        ("MAX_FOLDER_DEPTH", 12, {"a/" * 14 + "job.log": "x"}, "nest more than 12 deep"),
    ],
    ids=["files", "members", "size", "archives", "folders"],
)
def test_a_limit_is_named(limit, value, files, message, folder, monkeypatch):
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match=message):
        analyze(folder(files))


def test_processes_give_the_same_report():
    sample = SAMPLES / "nccl_slow_coll"
    assert analyze(sample, jobs=2).to_dict() == analyze(sample, jobs=1).to_dict()


def test_a_closed_pipe_ends_quietly(folder):
    logs = folder({"job.log": lines.coll(0, 2) * 5000})
    process = subprocess.Popen([*MODULE, "events", logs], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdout.readline()
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_ctrl_c_ends_quietly():
    process = subprocess.Popen(
        [*MODULE, "analyze"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    # More than a pipe holds, so the write returns only once the command is reading.
    process.stdin.write(b"text\n" * 100_000)
    process.stdin.flush()
    process.send_signal(signal.SIGINT)
    assert (process.communicate()[1], process.returncode) == (b"", 130)


def test_file_names_that_are_not_utf_8(folder, command):
    logs = folder({os.fsdecode(b"caf\xe9.log"): HANG})
    assert [command("analyze", logs, "--format", each)[0] for each in ("text", "json", "markdown", "html")] == [0] * 4
