"""Each line of a report is true of its log, and is said once."""

import textwrap

import pytest

from nccl_forensics import analyze, analyze_text
from tests import lines
from tests.conftest import ROOT, SAMPLES

HANG = lines.timeouts([0, 1, 3]) + lines.ending([-6, -15, -15, -15])
JOBS = ROOT / "tests" / "lab" / "jobs"


def text_of(report):
    return " ".join(str(report).split())


@pytest.mark.parametrize(
    ("line", "step"),
    [("global_step=70", "step 70"), ("batch 70", "step 70"), ("val_batch=4096", None), ("max_iter=9000", None)],
)
def test_a_setting_is_no_step(line, step):
    report = text_of(analyze_text(f"{line}\n{HANG}"))
    assert f"last step {step}" in report if step else "last step" not in report


@pytest.mark.parametrize(("line", "is_shown"), [("saved checkpoint to 3.pt", True), ("saved the run's logs", False)])
def test_the_last_save_is_one_that_a_job_can_resume_from(line, is_shown):
    assert ("last save" in text_of(analyze_text(f"{lines.steps(4)}{line}\n{HANG}"))) is is_shown


def test_a_broadcast_is_no_barrier_whatever_frames_lie_near_it():
    own, peer = lines.fingerprint(9, "BROADCAST", [1]), lines.fingerprint(9, "ALLREDUCE", [5])
    log = lines.traceback(2, lines.mismatch(2, own, 0, peer), (20, "train"), inner=lines.BARRIER)
    report = text_of(analyze_text(log))
    assert "rank 2 came to a one-element broadcast" in report
    assert "BARRIER" not in report


def test_the_end_of_a_long_line_is_quoted_where_it_holds_the_message():
    command = ", ".join(f"'--option{number}'" for number in range(40))
    log = f"[2026-03-04 10:40:00,100] [ERROR] [launch.py:322:sigkill_handler] ['python', {command}] exits with return code = -9\n"
    assert "return code = -9" in text_of(analyze_text(log)).replace("| ", "")


def test_a_kill_after_a_timeout_is_neither_evidence_nor_a_rival():
    kill = "slurmstepd: error: *** STEP 41.0 ON gpu07 CANCELLED AT 2026-03-04T10:42:00 ***\n"
    report = text_of(analyze_text(HANG + kill))
    assert "external_kill" not in report
    assert "told to end" not in report


def test_ranks_that_report_without_a_name_are_not_also_drawn_as_missing():
    log = lines.traceback(None, lines.GLOO_TIMEOUT, (20, "train"), inner=lines.BACKWARD)
    log += lines.traceback(None, lines.GLOO_TIMEOUT, (30, "save"), inner=lines.BARRIER)
    report = text_of(analyze_text(log, world_size=2))
    assert "unnamed" in report
    assert "no report here" not in report


def test_a_world_size_that_the_log_contradicts_is_noted():
    assert "--world-size was not used" in text_of(analyze_text(HANG, world_size=2))
    assert "--world-size was not used" not in text_of(analyze_text(HANG, world_size=4))


def test_a_path_is_never_wrapped(folder):
    path = folder({f"{'deep/' * 20}job.log": HANG})
    assert f"--> {path}/{'deep/' * 20}job.log\n" in str(analyze(path))


@pytest.mark.parametrize("sample", sorted(path.name for path in SAMPLES.glob("[ng]*_*")))
def test_the_source_never_spoils_a_verdict(sample):
    alone, with_source = (analyze(SAMPLES / sample, source).verdict for source in (None, JOBS))
    assert with_source.cause == alone.cause
    assert set(with_source.culprit_ranks) >= set(alone.culprit_ranks)


@pytest.mark.parametrize("sample", sorted(path.parent.name for path in SAMPLES.glob("[ng]*_*/job.log")))
def test_a_mail_clients_wrap_changes_no_part_of_the_verdict(sample):
    log = (SAMPLES / sample / "job.log").read_text()
    whole_words = textwrap.TextWrapper(76, break_long_words=False, break_on_hyphens=False)
    clean, wrapped = (analyze_text(each).verdict for each in (log, "\n".join(map(whole_words.fill, log.split("\n")))))
    assert (wrapped.cause, wrapped.culprit_ranks, wrapped.location) == (
        clean.cause,
        clean.culprit_ranks,
        clean.location,
    )
    assert wrapped.confidence == clean.confidence


def test_a_markdown_report_in_the_log_folder_can_be_written_again(folder, command):
    logs = folder({"job.log": HANG})
    arguments = ["analyze", logs, "--format", "markdown", "--output", logs / "report.md"]
    assert [command(*arguments)[0] for _ in range(2)] == [0, 0]


def test_silence_alone_is_never_said_to_show_where_a_rank_was():
    summary = analyze_text(HANG).verdict.summary
    assert "rank 2 printed no timeout" in summary
    assert "never reached" not in summary


def test_one_report_of_many_ranks_makes_no_suspect_of_rank_0():
    verdict = analyze_text(
        lines.timeout(38) + lines.head(38) + "To avoid data inconsistency, we are taking the entire process down.\n"
    ).verdict
    assert (verdict.cause, verdict.suspect_ranks) == ("undetermined", [])
    assert "the log does not show what the other ranks did" in verdict.summary


def test_an_error_before_the_ranks_joined_is_what_to_fix():
    gave_up = "torch.distributed.DistStoreError: Timed out after 601 seconds waiting for clients. 1/2 clients joined."
    by_a_handler = lines.traceback(None, "KeyError: 'lr'", (12, "configure")).replace("<module>", "run_job")
    log = by_a_handler + lines.traceback(None, gave_up, (20, "join"))
    assert "Fix the exception that was raised before" in text_of(analyze_text(log))


def test_lightnings_validation_bar_is_no_training_step():
    bars = "Epoch 1: 100%|##########| 8/8 [00:02<00:00, 4.00it/s]\nValidation DataLoader 0:  50%|#####     | 2/4 [00:00<00:00, 9.00it/s]\n"
    assert "last step epoch 1, step 8 of 8" in text_of(analyze_text(bars + HANG))
