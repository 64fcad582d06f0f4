"""Logs as services export them, and as terminals, editors and `grep` copy them."""

import csv
import io
import itertools
import json
import random
import re
import textwrap
from datetime import datetime, timedelta

import pytest

from nccl_forensics import analyze, analyze_text
from nccl_forensics.reading import Source, read_blocks
from nccl_forensics.reading.exports import json_documents
from tests import lines
from tests.conftest import SAMPLES

LOG = ("starting\n" + lines.traceback(2, "KeyError: 'label'", (31, "train")) + lines.timeouts([0, 1, 3])).splitlines()
START = datetime(2026, 3, 4, 10, 39, 59, 990_000)
ROWS = [(START + timedelta(milliseconds=5 * (index // 2)), line) for index, line in enumerate(LOG)]
"""Two lines to an instant, so that sorting alone cannot restore their order."""


def printed(content, name="job.log", **options):
    data = content if isinstance(content, bytes) else content.encode()
    blocks = read_blocks(Source(name, io.BytesIO(data)), **options)
    return b"".join(block.data for block in blocks).decode().removesuffix("\n").split("\n")


def iso(time):
    """With no trailing zeros, as Go writes it."""
    return time.isoformat(timespec="microseconds").rstrip("0").rstrip(".") + "Z"


def epoch(time, per_second):
    return round(time.timestamp() * 1000) * per_second // 1000


def table(header, rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows([header, *rows])
    return text.getvalue()


def one_to_a_line(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def indented(document):
    return json.dumps(document, indent=1)


def notebook(*outputs):
    return indented({"cells": [{"cell_type": "code", "outputs": outputs, "source": ["train()"]}], "nbformat": 4})


# fmt: off
EXPORTS = {
    "insights.csv": lambda rows: table(["@timestamp", "@message"], ((f"{t:%Y-%m-%d %H:%M:%S.%f}", x) for t, x in rows)),
    "datadog.CSV": lambda rows: table(["Date", "Host", "Content"], ((iso(t), "gpu07", x) for t, x in rows)),
    "kibana.csv": lambda rows: table(["@timestamp", "message"], ((f"{t:%b %d, %Y @ %H:%M:%S.%f}", x) for t, x in rows)),
    "excel.csv": lambda rows: "\ufeffsep=;\r\n" + table(["Time", "Line"], ((iso(t), x) for t, x in rows), delimiter=";"),
    "tabs.txt": lambda rows: table(["_time", "_raw"], ((epoch(t, 1000), x) for t, x in rows), delimiter="\t"),
    "splunk.json": lambda rows: one_to_a_line({"preview": False, "result": {"_raw": x, "_time": iso(t)}} for t, x in rows),
    "logcli.jsonl": lambda rows: one_to_a_line({"labels": {"pod": "a"}, "line": x, "timestamp": iso(t)} for t, x in rows),
    "fluent.log": lambda rows: one_to_a_line({"time": iso(t), "log": x} for t, x in rows),
    "docker.log": lambda rows: one_to_a_line({"log": x + "\n", "stream": "stderr", "time": iso(t)} for t, x in rows),
    "journal.json": lambda rows: "\n".join(indented({"__REALTIME_TIMESTAMP": str(epoch(t, 10**6)), "MESSAGE": x}) for t, x in rows),
    "gcp.json": lambda rows: indented([{"jsonPayload": {"message": x}, "timestamp": iso(t)} for t, x in rows]),
    "events.json": lambda rows: indented({"message": "ok", "events": [{"timestamp": epoch(t, 1000), "message": x} for t, x in rows]}),
    "minified.json": lambda rows: json.dumps({"count": 9, "hits": {"hits": [{"_source": {"@timestamp": iso(t), "message": x}} for t, x in rows]}}),
    "results.json": lambda rows: indented({"results": [[{"field": "@timestamp", "value": iso(t)}, {"field": "@message", "value": x}] for t, x in rows]}),
    "loki.json": lambda rows: indented({"data": {"result": [{"stream": {"pod": "a"}, "values": [[str(epoch(t, 10**9)), x] for t, x in rows]}]}}),
    "collected.json": lambda rows: indented([{"timestamp": iso(t), "message": json.dumps({"log": x + "\n"})} for t, x in rows]),
}
COPIES = {
    "cat -n": lambda log: [f"{number:6}\t{line}" for number, line in enumerate(log, 1)],
    "grep -n": lambda log: [f"{number}:{line}" for number, line in enumerate(log, 95)],
    "grep -n -C": lambda log: [f"{number}{':-'['Error' not in line]}{line}" for number, line in enumerate(log, 7)],
    "less -N": lambda log: [f"{number:7} {line}" for number, line in enumerate(log, 1)],
    "Markdown": lambda log: [re.sub(r"[][_<>*]", r"\\\g<0>", line) for line in log],
}
# fmt: on


@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_the_log_and_evidence_cites_its_own_line(name, order, folder):
    content = EXPORTS[name](ROWS[::order])
    assert printed(content, name) == printed(content, name, block_bytes=97) == LOG
    path = folder({name: content}) / name
    verdict = analyze(path).verdict
    quote = next(quote for quote in verdict.evidence if "KeyError" in quote.text)
    assert (verdict.culprit_ranks, quote.file) == ([2], str(path))
    assert "KeyError" in content.split("\n")[quote.line - 1]


def test_records_in_no_order_are_sorted():
    rows = [(START + timedelta(seconds=index), f"line {index}") for index in range(60)]
    shuffled = random.Random(1).sample(rows, len(rows))
    assert printed(EXPORTS["fluent.log"](shuffled)) == [text for _, text in rows]


def test_a_clock_that_steps_back_moves_nothing():
    rows = [(time - timedelta(hours=index > 5), text) for index, (time, text) in enumerate(ROWS)]
    assert printed(EXPORTS["docker.log"](rows)) == LOG


@pytest.mark.parametrize("name", ["gcp.json", "minified.json", "loki.json", "results.json"])
def test_a_document_too_large_to_hold_is_read_record_by_record(name, monkeypatch):
    monkeypatch.setattr(json_documents, "_WINDOW", 600)
    assert printed(EXPORTS[name](ROWS[::-1]), block_bytes=100) == LOG


@pytest.mark.parametrize("name", ["gcp.json", "loki.json", "insights.csv", "docker.log"])
def test_a_cut_export_gives_its_whole_records(name):
    assert printed(EXPORTS[name](ROWS)[:-120], name)[: len(LOG) - 1] == LOG[:-1]


def test_a_cell_of_many_lines(folder):
    content = table(["time", "message"], [(2, lines.traceback(2, "KeyError: 3")), (1, "x" * 200_000)])
    (quote,) = analyze(folder({"job.csv": content})).verdict.evidence
    assert content.split("\n")[quote.line - 1] == "[rank2]: KeyError: 3"


@pytest.mark.parametrize(("pods", "label"), [(("gpu07", "gpu08"), "{}: "), (("Left", "Right"), "[pod/{}/log] ")])
def test_the_sources_of_a_mixed_export_stay_apart(pods, label):
    errors = [lines.traceback(None, error).splitlines() for error in ("KeyError: 3", "OSError: gone")]
    mixed = list(zip(itertools.cycle(pods), itertools.chain(*zip(*errors, strict=True))))
    export = indented([{"textPayload": text, "resource": {"labels": {"pod_name": pod}}} for pod, text in mixed])
    assert printed(export) == [label.format(pod) + text for pod, text in mixed]
    assert sorted(analyze_text(export).events.host) == list(pods)


def test_an_applications_own_json_keeps_its_fields_and_the_text_around_it():
    step = {"time": "2026-03-04T10:20:01", "level": "INFO", "msg": "loss 1.5", "step": 7, "rank": 1, "line": 88}
    failure = {"msg": "bad shard", "exc_info": "Traceback (most recent call last):\nOSError: 5"}
    log = "starting\n" + one_to_a_line([step, {"step": 8, "loss": float("nan")}, failure]) + lines.timeout(0)
    assert printed(log)[:6] == [
        "starting",
        "2026-03-04T10:20:01 rank=1 step=7 loss 1.5",
        '{"step": 8, "loss": NaN}',
        "bad shard",
        "Traceback (most recent call last):",
        "OSError: 5",
    ]
    assert printed(log)[6:] == lines.timeout(0).splitlines()
    assert analyze_text(one_to_a_line([step]) + lines.timeout(0)).to_dict()["last_step"] == "step 7"


def test_a_log_that_starts_with_its_settings_loses_nothing():
    assert printed(indented({"message": "hello", "lr": 1}) + "\n" + "\n".join(LOG)) == ["hello", *LOG]
    assert printed(table(["time", "loss"], [(1, 2)]), "metrics.csv") == ["time,loss", "1,2"]


def test_journalds_bytes():
    assert printed(one_to_a_line([{"MESSAGE": list(b"\x1b[31mKilled")}])) == ["Killed"]


def test_a_notebooks_output_and_error(folder):
    error = ["\x1b[31m" + "-" * 75, "\x1b[31mKeyError\x1b[39m      Traceback (most recent call last)"]
    error += ["Cell In[1], line 4\n----> 4 train()", "\x1b[31mKeyError\x1b[39m: 3"]
    content = notebook(
        {"name": "stdout", "output_type": "stream", "text": ["step 1\n", "step 2\n"]},
        {"ename": "KeyError", "evalue": "3", "output_type": "error", "traceback": error},
    )
    assert printed(content)[:2] + printed(content)[-2:] == ["step 1", "step 2", "----> 4 train()", "KeyError: 3"]
    verdict = analyze(folder({"run.ipynb": content})).verdict
    assert verdict.cause == "rank_exception"
    assert "Traceback" in content.split("\n")[verdict.evidence[0].line - 1]


def test_docker_records_read_in_runs_keep_their_parts_and_numbers(folder):
    texts = ["é\n"] * 30_000 + ["[rank2]: Key", "Error: 3\n", "a\nb\n", ""] + ["é\n"] * 9000
    content = one_to_a_line({"log": text} for text in texts)
    for block_bytes in (4096, content.index('{"log": "Error')):
        assert printed(content, block_bytes=block_bytes) == "".join(texts).splitlines()
    assert [quote.line for quote in analyze(folder({"job.log": content})).verdict.evidence] == [30_001]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-8"])
@pytest.mark.parametrize("above", [0, 150_000])
def test_a_byte_order_mark_names_the_encoding(encoding, above, folder):
    content = ("\ufeff" + "\r\n".join(["größe"] * above + LOG)).encode(encoding)
    verdict = analyze(folder({"job.log": content})).verdict
    assert (verdict.culprit_ranks, verdict.evidence[0].line) == ([2], above + 7)


@pytest.mark.parametrize("label", ["", "0: ", " 3: "])
@pytest.mark.parametrize("copy", COPIES)
def test_what_a_copy_adds_to_each_line_is_removed(copy, label):
    log = [label + line for line in LOG]
    assert printed("\n".join(COPIES[copy](log))) == log


@pytest.mark.parametrize(
    "log",
    [
        [f"{task}: Killed" for task in range(1, 9)],
        [f"{task:2}: Killed" for task in range(7, 14)],
        [f"10:20:0{second} step {second}" for second in range(9)],
        [r'File "C:\env\torch\_tensor.py", line 3, in run_once', r"  re.match('\[', all_names[0])"],
        [
            line
            for pid in range(4)
            for line in (f"Process {pid}: /venv/bin/python -u finetune_model.py", "Python v3.11")
        ],
    ],
    ids=["srun", "srun padded", "clocks", "backslashes", "equally long lines"],
)
def test_what_only_looks_like_a_copy_is_left(log):
    assert printed("\n".join(log)) == log


def at_margin(log, width):
    return [line[start : start + width] for line in log for start in range(0, len(line), width)]


@pytest.mark.parametrize("above", [0, 3000, 90_000])
@pytest.mark.parametrize("width", [61, 80, 132, 200])
def test_a_terminal_of_any_width_and_length(width, above, folder):
    log = [f"loading shard {number}" for number in range(above)] + LOG
    wrapped = at_margin(log, width)
    assert printed("\n".join(wrapped)) == log
    quotes = analyze(folder({"job.log": "\n".join(wrapped)})).verdict.evidence
    assert [wrapped[quote.line - 1][:9] for quote in quotes[:2]] == ["[rank2]: ", "[rank0]:["]


def test_a_wrapped_line_survives_a_block_boundary():
    assert printed("\n".join(at_margin(LOG * 20, 80)), block_bytes=5000) == LOG * 20


@pytest.mark.parametrize("sample", ["gloo_uneven_dataset", "nccl_rank_exception", "constructed_time_limit"])
@pytest.mark.parametrize("form", ["mail", "one line"])
def test_line_ends_that_were_moved_or_lost(form, sample):
    text = (SAMPLES / sample / "job.log").read_text()
    mail = (textwrap.fill(line, 72, break_long_words=False, break_on_hyphens=False) for line in text.split("\n"))
    clean, changed = (
        analyze_text(each).verdict for each in (text, "\n".join(mail) if form == "mail" else " ".join(text.split()))
    )
    assert (changed.cause, changed.culprit_ranks, changed.location) == (
        clean.cause,
        clean.culprit_ranks,
        clean.location,
    )


def test_a_time_inside_a_message_starts_no_line():
    kill = "slurmstepd: error: *** JOB 8812345 ON gpu-node-0007 CANCELLED AT 2026-03-04T10:50:00 DUE TO TIME LIMIT ***"
    log = [*LOG, kill]
    assert printed("\n".join(textwrap.fill(line, 72) for line in log))[-1] == kill
    assert printed(" ".join(" ".join(log).split()))[-1] == kill


def test_one_long_message_is_not_parted_from_its_prefixes():
    line = "2026-03-04 10:40:00 [rank2]: RuntimeError: " + "the shapes differ, " * 40
    assert printed(line) == [line]


def test_last_pieces_that_end_near_the_margin_do_not_make_a_terminal_mail():
    log = [lines.timeout(rank, numel=10**rank).split("\n")[0] for rank in range(4)]
    assert printed("\n".join(at_margin(log, len(log[-1]) // 2 + 3))) == log


@pytest.mark.parametrize("tag", ["[default1]:", "[1,3]<stderr>:", "(Worker pid=41) "])
def test_lines_that_ran_together_are_parted_at_a_launchers_tag(tag):
    log = [f"{tag}loaded shard {number}, with nothing else to show where it starts" for number in range(9)]
    assert printed(" ".join(log)) == log


@pytest.mark.parametrize("line", ["[Rank 0] Watchdog caught", "*** JOB 7 CANCELLED *** 1 oom_kill event"])
def test_markdowns_escapes_are_undone_in_a_single_line(line):
    assert printed(re.sub(r"[][*_]", r"\\\g<0>", line)) == [line]


def test_syslogs_carriage_returns_may_come_only_at_a_long_logs_end():
    assert printed("ordinary output\n" * 9000 + "#0150it [00:00, ?it/s]")[-1] == "\r0it [00:00, ?it/s]"


def test_a_bracketed_date_starts_a_line_after_one_that_fills_the_terminal():
    log = [*LOG, "val_loss 0.25".ljust(80), "[2026-03-04 10:41:00,024] testing"]
    assert printed("\n".join(at_margin(log, 80))) == log


def test_frames_that_were_all_cut_at_one_comma_are_joined():
    log = [f'  File "/work/{"long_" * 11}model.py", line {line}, in forward' for line in (1695, 1591, 2231)]
    assert printed("\n".join(at_margin(log, log[0].index(", in")))) == log
