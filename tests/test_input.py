"""Logs as people really save and paste them, and input that is no log at all."""

import csv
import io
import json
import os
import pty
import subprocess
import sys
import textwrap

import pytest

import nccl_forensics
from nccl_forensics.diagnosis.wording.explain import causes
from tests import lines
from tests.conftest import SAMPLES

PROSE = "Hi, my training finished fine on one GPU, but it hangs on four.\nTraining finished OK with two. Here is the log.\nIs it CUDA out of memory? I’m “stuck”:\n```\n"
FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "colour": lambda text: text.replace("[rank", "\x1b[31m[rank").replace("SeqNum", "\x1b[0mSeqNum"),
    "quoted": lambda text: textwrap.indent(text, "> "),
    "indented": lambda text: textwrap.indent(text, "    "),
    "unindented": lambda text: "\n".join(line.strip() for line in text.split("\n")),
    "curly quotes": lambda text: text.replace('File "', "File “").replace('", line', "”, line").replace("'", "’"),
    "forum post": lambda text: PROSE + text + "```\nAny idea why? Thanks!\n",
    "cut at the margin": lambda text: "\n".join(
        line[i : i + 100] for line in text.split("\n") for i in range(0, len(line) or 1, 100)
    ),
    "wrapped at words": lambda text: "\n".join(
        textwrap.fill(line, 120, break_long_words=False, break_on_hyphens=False) for line in text.split("\n")
    ),
    "byte order mark": lambda text: "\ufeff" + text,
}
MAIN = [
    f"{backend}_{cause}"
    for backend in ("nccl", "gloo")
    for cause in ("uneven_dataset", "rank0_only_barrier", "evaluate_exception", "slow_rank")
]


@pytest.mark.parametrize("sample", MAIN)
@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_a_paste_changes_nothing(form, sample):
    text = (SAMPLES / sample / "job.log").read_text()
    clean, changed = (nccl_forensics.analyze_text(each).verdict for each in (text, FORMS[form](text)))
    assert (changed.cause, changed.culprit_ranks) == (clean.cause, clean.culprit_ranks)


def test_a_posts_sentences_are_not_the_jobs_output():
    assert nccl_forensics.analyze_text(PROSE + lines.timeout(0, numel=1)).verdict.culprit_ranks == []


def test_a_record_glued_to_a_long_progress_bar():
    bar = "".join(f"\rEpoch 2: {n}%|###  | {n}/100 [00:{n % 60:02d}<00:40]" for n in range(80))
    report = nccl_forensics.analyze_text("1: " + bar + lines.timeout(2, numel=1) + lines.timeouts([0, 1]))
    assert (report.verdict.culprit_ranks, report.to_dict()["last_step"]) == ([2], "epoch 2, step 79 of 100")


def test_a_pipe():
    log = (SAMPLES / "nccl_slow_rank" / "job.log").read_bytes()
    run = subprocess.run(
        [sys.executable, "-m", "nccl_forensics", "analyze", "--format", "json"], input=log, capture_output=True
    )
    verdict = json.loads(run.stdout)["verdict"]
    assert (run.returncode, verdict["culprit_ranks"], verdict["evidence"][0]["file"]) == (0, [1], "<stdin>")


def test_paste_mode_keeps_a_ten_kilobyte_line():
    keyboard, terminal = pty.openpty()
    arguments = [sys.executable, "-m", "nccl_forensics", "analyze", "--format", "json"]
    process = subprocess.Popen(arguments, stdin=terminal, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert b"Paste the log" in process.stderr.readline()
    with open(keyboard, "wb") as keys:
        keys.write(("x" * 10_000 + lines.timeout(2, numel=1) + lines.timeouts([0, 1]) + "\x04").encode())
        keys.flush()
        output, _ = process.communicate(timeout=60)
    os.close(terminal)
    assert json.loads(output)["verdict"]["culprit_ranks"] == [2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["analyze", "nowhere"], "nowhere: no such file"),
        (["analyze", "empty"], "no files were found"),
        (["analyze", "blank.log"], "blank.log (empty)"),
        (["analyze", "wide.log"], "not UTF-8"),
        (["analyze", "job.log", "--colour"], "--colour"),
        (["analyze", "job.log", "--format", "xml"], "xml"),
        (["analyze", "job.log", "--attempt", "3"], "no attempt 3"),
        (["analyze", "job.log", "--world-size", "0"], "world size"),
        (["analyze", "job.log", "--output", "job.log"], "one of the logs"),
        (["analyze", ".", "--output", "job.log"], "one of the logs"),
        (["analyze", "job.log", "--output", "no/such.txt"], "no such folder"),
        (["explain", "uneven"], "did you mean uneven_dataset"),
        (["analyse"], "analyse"),
    ],
)
def test_bad_usage_gets_one_line(arguments, message, command, folder, monkeypatch):
    monkeypatch.chdir(
        folder({"job.log": lines.timeout(0), "blank.log": "", "wide.log": lines.timeout(0).encode("utf-16-le")})
    )
    os.mkdir("empty")
    status, output, errors = command(*arguments)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert message in errors
    assert os.path.getsize("job.log") == len(lines.timeout(0))


def test_text_that_is_no_log(command, folder):
    status, output, _ = command("analyze", folder({"recipe.txt": "Step 1: boil the water.\n"}), "--format", "json")
    verdict = json.loads(output)["verdict"]
    assert (status, verdict["cause"], verdict["outcome"], verdict["evidence"]) == (3, "undetermined", "unknown", [])


def test_what_was_not_read_is_listed(folder):
    strange = lines.head(0) + "[Rank 0] A message from some future release\n"
    logs = folder(
        {"job.log": lines.timeouts([0, 1]) + strange, "core": bytes(range(256)) * 40, "model.pt": "x", "notes": "hello"}
    )
    report = nccl_forensics.analyze(logs)
    coverage = report.to_dict()["coverage"]
    assert sorted(os.path.basename(each["file"]) for each in coverage["skipped"]) == ["core", "model.pt"]
    assert coverage["not_understood"] == [{"file": str(logs / "job.log"), "line": 5}]
    assert coverage["nothing_recognised"] == [str(logs / "notes")]
    assert "1 line looked relevant" in str(report)


def test_output_to_a_file_among_the_logs_twice(command, folder):
    logs = folder({"job.log": lines.timeouts([0, 1]) + lines.timeout(2, numel=1)})
    reports = []
    for _ in range(2):
        assert command("analyze", logs, "--output", logs / "report.txt") == (0, "", "")
        reports.append((logs / "report.txt").read_text())
    assert reports[0] == reports[1]
    assert reports[0].startswith("Rank 2")


@pytest.mark.parametrize("name", ["job.log.1", "copy of job.log", "train.py", "../linked.log"])
def test_output_overwrites_no_rotated_copied_or_skipped_file(name, command, folder):
    newer = lines.timeouts([0, 1])
    logs = folder({"job.log": newer, "job.log.1": lines.steps(3), "copy of job.log": newer, "train.py": "main()"})
    os.link(logs / "job.log", logs / "../linked.log")
    before = (logs / name).read_bytes()
    status, _, errors = command("analyze", logs, "--output", logs / name)
    assert (status, (logs / name).read_bytes()) == (2, before)
    assert "one of the logs" in errors


def test_an_earlier_report_named_like_a_rotated_file_is_no_part_of_the_log(command, folder):
    logs = folder({"job.log": lines.timeouts([0, 1]) + lines.timeout(2, numel=1)})
    expected = command("analyze", logs)[1]
    for _ in range(2):
        assert command("analyze", logs, "--output", logs / "job.log.1") == (0, "", "")
        assert (logs / "job.log.1").read_text().split() == expected.split()


def test_events_gives_every_event_in_both_formats(command, folder):
    logs = folder({"job.log": lines.coll(0, 2) * 500 + lines.timeout(1)})
    rows = list(csv.DictReader(io.StringIO(command("events", logs)[1])))
    records = [json.loads(line) for line in command("events", logs, "--format", "jsonl")[1].splitlines()]
    assert (
        [row["event"] for row in rows]
        == [record["event"] for record in records]
        == ["nccl_call"] * 500 + ["stuck_work", "work_status"]
    )
    assert (records[500]["rank"], records[500]["seq_num"], records[500]["time"]) == (1, 40, "03-04 10:40:00")
    coverage = nccl_forensics.analyze(logs).to_dict()["coverage"]
    assert coverage["events_retained"] + coverage["events_omitted"] == 502


def test_explain(command):
    assert [line.split()[0] for line in command("explain")[1].splitlines()] == list(causes())
    for cause in causes():
        status, page, _ = command("explain", cause)
        assert status == 0
        assert all(heading in page for heading in ("## Signs", "## Mechanism", "## Look-alikes"))
        assert page.count("```") == (0 if cause == "no_failure" else 4)
