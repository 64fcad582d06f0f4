"""What is not understood is not evidence: torn, cut and escaped messages, and noise that crowds them."""

import html
import random
import re
import urllib.parse

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nccl_forensics import analyze_text
from nccl_forensics.parsing import scanner
from tests import lines

examples = settings(max_examples=150, derandomize=True, database=None, deadline=None)
RAISED = [
    lines.GLOO_TIMEOUT,
    lines.GLOO_CLOSED,
    lines.mismatch(1, lines.fingerprint(12, "ALLREDUCE", [96]), 0, lines.fingerprint(0, "REDUCE")),
    "RuntimeError: [Rank 0]: Ranks 2, 3 failed to pass monitoredBarrier in 2000 ms",
    "RuntimeError: Rank 1 successfully reached monitoredBarrier, but received errors while waiting for send/recv from rank 0.",
    "torch.distributed.DistBackendError: NCCL communicator was aborted on rank 1.",
    "torch.distributed.DistBackendError: " + lines.timeout(1).split("\n")[0].removeprefix(lines.head(1)),
    "RuntimeError: Expected to have finished reduction in the prior iteration before starting a new one.",
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.",
]
TIMEOUT = lines.timeout(2).split("\n")[0]
ESCAPES = [
    lambda text: re.sub(r"[^\w ]", r"\\\g<0>", text),
    lambda text: re.sub(r"[(=)]", lambda match: f"&#{ord(match[0])};", html.escape(text)),
    urllib.parse.quote,
    lambda text: text.replace(" ", "+"),
]
FINISHED = lines.steps(5) + "training complete\n"
FOUR_ENDED = lines.ending([-6, -15, -15, -15])


def torn(text, least):
    """Its start alone, or its start with another process's output glued to it."""
    glued = st.sampled_from(["", "[rank3]: loading shard 7", "W0304 10:41:00.1 900 api.py:9] note"])
    return st.builds(lambda end, other: text[:end] + other, st.integers(least, len(text)), glued)


@examples
@given(
    st.sampled_from(RAISED).flatmap(lambda text: torn(text, text.index(": ") + 2)),
    st.sampled_from([lines.BARRIER, lines.BACKWARD, []]),
    st.sampled_from(["", lines.ending([-15, 1])]),
)
def test_a_torn_message_is_never_its_speakers_exception(error, inner, ending):
    verdict = analyze_text(lines.traceback(1, error, (20, "train"), inner=inner) + ending).verdict
    assert verdict.cause not in ("rank_exception", "no_failure")


def test_a_programs_own_short_message_is_not_torn():
    log = lines.traceback(1, "RuntimeError: Rank 1", (20, "train")).replace("do_it()", "raise RuntimeError(text)")
    verdict = analyze_text(log).verdict
    assert (verdict.cause, verdict.culprit_ranks, verdict.confidence) == ("rank_exception", [1], "high")


UNREAD = (
    st.integers(TIMEOUT.index("caught") + 6, TIMEOUT.index("Timeout(ms)")).map(lambda end: TIMEOUT[:end])
    | st.integers(TIMEOUT.index("SeqNum"), TIMEOUT.index("before")).map(lambda start: TIMEOUT[start:])
    | st.sampled_from(ESCAPES).map(lambda escape: escape(TIMEOUT))
)


@examples
@given(UNREAD, st.sampled_from(["", FINISHED]), st.sampled_from(["", FINISHED]))
def test_an_unread_timeout_is_never_no_failure(line, before, after):
    assert analyze_text(f"{before}{line}\n{after}").verdict.cause != "no_failure"


@examples
@given(
    UNREAD,
    st.sampled_from(
        [
            lines.traceback(1, "KeyError: 3", (20, "train")),
            "error: *** JOB 31 ON gpu07 CANCELLED AT 2026-03-04T10:20:06 DUE TO PREEMPTION ***\n",
        ]
    ),
)
def test_beside_an_unread_timeout_nothing_else_is_certain(line, failure):
    assert analyze_text(lines.steps(5) + failure).verdict.confidence == "high"
    assert analyze_text(f"{lines.steps(5)}{line}\n{failure}").verdict.confidence != "high"


@examples
@given(UNREAD)
def test_a_rank_whose_report_is_unread_is_not_silent(line):
    assert analyze_text(f"{lines.timeouts([0, 1, 3])}{line}\n{FOUR_ENDED}").verdict.culprit_ranks == []


def test_a_title_is_no_unread_report():
    title = "Watchdog caught collective operation timeout\n\n"
    assert analyze_text(title + lines.timeouts([0, 1, 3]) + FOUR_ENDED).verdict.culprit_ranks == [2]


@pytest.mark.parametrize(
    ("end", "fields"),
    [
        ("SeqNum=4", None),
        ("OpType=ALLRE", (40, None, None)),
        ("NumelIn=500", (40, "ALLREDUCE", None)),
        ("NumelOut=5", (40, "ALLREDUCE", 500_000)),
    ],
)
def test_a_torn_timeout_gives_the_fields_that_survive(end, fields):
    report = analyze_text(TIMEOUT[: TIMEOUT.index(end) + len(end)] + lines.timeout(0))
    rows = report.timeline.query("rank == 2 and state == 'stuck'")[["seq_num", "op", "numel"]].astype(object)
    assert [tuple(row) for row in rows.where(rows.notna(), None).values] == [fields] * bool(fields)


def test_the_surviving_fields_name_the_rank():
    odd = lines.timeout(2, numel=1)
    report = analyze_text(lines.timeouts([0, 1, 3]) + odd[: odd.index("NumelOut")] + "\n")
    assert (report.verdict.culprit_ranks, report.to_dict()["coverage"]["lines_not_understood"]) == ([2], 1)


def word(number):
    return "".join(random.Random(number).choices("ghijklmnop", k=12))


def test_a_traceback_that_is_logged_without_end_is_counted_and_hides_nothing():
    noise = "".join(
        f'Traceback (most recent call last):\n  File "data.py", line 7, in __getitem__\n    load(path)\n'
        f"OSError: cannot read {word(step)}\nstep {step} loss 1.5\n"
        for step in range(1, 20_001)
    )
    report = analyze_text(noise + lines.timeouts([0, 1, 3]) + FOUR_ENDED).to_dict()
    assert (report["verdict"]["culprit_ranks"], report["last_step"]) == ([2], "step 20000")
    assert report["verdict"]["evidence"][0]["line"] == 100_001
    assert report["coverage"]["events_omitted"] > 19_000


def test_noise_up_to_the_hang_leaves_it_parses(monkeypatch):
    monkeypatch.setattr(scanner, "PARSES_PER_FILE", 200)
    monkeypatch.setattr(scanner, "PARSES_FOR_THE_END", 200)
    noise = "".join(f"skipped a file after OSError: cannot read {word(number)}\n" for number in range(2000))
    hang = lines.timeouts([0, 1, 3]).replace("[Rank", " " * 9 + "[Rank")  # a shape that no other test has taught
    report = analyze_text(noise + hang + FOUR_ENDED).to_dict()
    assert report["verdict"]["culprit_ranks"] == [2]
    assert "too many different lines" in report["coverage"]["cut_short"][0]["reason"]


def test_a_corrupt_duration_dates_nothing():
    assert analyze_text(lines.timeout(0, ms=2**64)).to_dict()["stall_began"] is None
