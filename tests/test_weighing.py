"""One small log for each kind of fact that a hang is weighed by."""

import pytest

from nccl_forensics import analyze_text
from nccl_forensics.diagnosis.hangs import Clue, Story
from nccl_forensics.diagnosis.hangs.table import CAUSES, CLUES, PLACES
from tests import lines
from tests.lines import ALL_REDUCE, BACKWARD, BARRIER, GLOO_CLOSED, GLOO_TIMEOUT, ending, timeout, timeouts, traceback

SITE = "/venv/lib/python3.12/site-packages"
LOCAL_CLOSED = GLOO_CLOSED.replace("10.0.0.2", "127.0.0.1")
GAVE_UP = "RuntimeError: Application timeout caused pair closure"
SIGTERM = (
    "W0304 {} 900 torch/distributed/elastic/agent/server/api.py:753] Received 15 death signal, shutting down workers\n"
)
LIGHTNING = [(f"{SITE}/lightning/pytorch/trainer/trainer.py", 1000, "_run_stage")]
SYNC = [(f"{SITE}/lightning/fabric/utilities/distributed.py", 200, "_sync_ddp"), *ALL_REDUCE]
NO_GRAD = [(f"{SITE}/torch/utils/_contextlib.py", 120, "decorate_context"), ("/work/train.py", 12, "top_k")]


def backward(*ranks, error=GLOO_TIMEOUT):
    return "".join(traceback(rank, error, (50, "main"), inner=BACKWARD) for rank in ranks)


def barrier(*ranks, error=GLOO_TIMEOUT):
    return "".join(traceback(rank, error, (58, "main"), inner=BARRIER) for rank in ranks)


def bar(step, total, title="Epoch 0"):
    return f"{title}: {100 * step // total:3d}%|#####     | {step}/{total} [01:07<00:05,  1.42s/it]\n"


def spawned(rank, error, inner, stopped=1):
    signals = "W0304 10:41:00.1 900 torch/multiprocessing/spawn.py:165] Terminating process 901 via signal SIGTERM\n"
    head = f"torch.multiprocessing.spawn.ProcessRaisedException: \n\n-- Process {rank} terminated with the following error:\n"
    return signals * stopped + head + traceback(None, error, (58, "worker"), inner=inner)


def aborted(received, expected):
    return f"[rank1]:   what():  [enforce fail at /src/gloo/transport/tcp/pair.cc:456] op.preamble.length <= op.nbytes. {received} vs {expected}\n"


def bare(rank, seq, op, numel):
    """With no line that names the group."""
    return timeout(rank, seq, op, numel).partition("\n")[0] + "\n"


HANGS = {
    "a lone waiter at the last step": (bar(411, 413) + timeout(0), "uneven_dataset", []),
    "a lone waiter in mid-epoch": (bar(171, 413) + timeout(0), "undetermined", []),
    "the CPU filled its bar over a stuck step": (bar(413, 413) + timeout(0), "uneven_dataset", []),
    "the CPU began to evaluate over a stuck step": ("Running evaluation\n" + timeout(0), "uneven_dataset", []),
    "a barrier while rank 0 is at its last step": (bar(19, 20) + spawned(1, GLOO_TIMEOUT, BARRIER), "uneven_dataset", [1]),
    "spawn had nobody left to stop": ("saving the model\n" + spawned(0, LOCAL_CLOSED, BARRIER, stopped=0), "rank0_only_barrier", [0]),
    "a paste that starts inside spawn's traceback hides whom it stopped": (
        f'  File "{SITE}/torch/multiprocessing/spawn.py", line 215, in join\n    raise ProcessRaisedException(msg)\n'
        + spawned(0, LOCAL_CLOSED, BACKWARD, stopped=0), "undetermined", []),
    "of two ranks, the one in a scalar may have begun to wait first": (timeout(1, numel=1) + ending([-15, -6]), "slow_rank", []),
    "the many may have run out before a gather": (timeouts([0, 1, 3], numel=1) + timeout(2, op="ALLGATHER", numel=64), "conditional_collective", []),
    "torchrun had nobody left to stop": (backward(0, error=LOCAL_CLOSED) + ending([1]), "uneven_dataset", []),
    "finished while a peer is in a step": ("Training complete\n" + barrier(0) + backward(1), "uneven_dataset", [0]),
    "an epoch's summary from one rank, and no sizes": (
        "".join(f"[gpu{rank}] epoch 1 step 80 loss 0.4\n" for rank in (0, 1)) + "[gpu1] epoch 1 loss 0.5\n"
        + "".join(f"[E ProcessGroupNCCL.cpp:821] [Rank {rank}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=90, OpType=ALLREDUCE, Timeout(ms)=1800000) ran for 1800004 milliseconds before timing out.\n" for rank in (0, 1))
        + ending([-6, -6]), "uneven_dataset", [1]),
    "evaluation's shards differ": (
        "[rank 0] " + bar(30, 31, "Evaluating") + "[rank 1] " + bar(30, 30, "Evaluating")
        + timeout(0, op="ALLGATHER", numel=64) + timeout(1, numel=1), "uneven_dataset", [1]),
    "a step against a gather, at the end of evaluation": (
        bar(62, 63, "Evaluating") + timeouts([0, 1, 3], op="ALLGATHER", numel=1) + timeout(2), "uneven_dataset", [2]),
    "a trainer's vote on saving ends the epoch": (
        backward(0) + traceback(1, GLOO_TIMEOUT, (40, "main"), inner=[*LIGHTNING, (f"{SITE}/lightning/c.py", 3, "on_train_epoch_end"), (f"{SITE}/lightning/c.py", 9, "_save_topk_checkpoint"), *SYNC]),
        "uneven_dataset", [1]),
    "the default group against ZeRO's copy of it": (
        "Saving checkpoint\n" + timeout(0, seq=3, numel=1) + timeouts([1, 2, 3], seq=900, group="1"), "rank0_only_barrier", [0]),
    "the same, and a rank that ran out": (timeout(2, seq=3, numel=1) + timeouts([0, 1, 3], seq=900, group="1"), "uneven_dataset", [2]),
    "unlike calls at two numbers, and no group named": (
        bare(0, 3133, "ALLREDUCE", 1) + bare(1, 3131, "ALLREDUCE", 90000) + bare(2, 3131, "ALLREDUCE", 90000), "rank0_only_barrier", []),
    "rank 0 is ahead, by a stray call": (timeouts([1, 2, 3]) + timeout(0, seq=41, numel=20), "conditional_collective", [0]),
    "a broadcast that never arrived": (
        timeouts([4, 5, 6, 7], seq=3, op="BROADCAST") + timeouts([0, 1], seq=4, op="BROADCAST"), "transport_setup", []),
    "a reduction for a log": (
        backward(1) + traceback(0, GLOO_TIMEOUT, (55, "main"), (9, "log_losses"), inner=ALL_REDUCE), "conditional_collective", [0]),
    "a batch dropped by a nameless rank": ("loss is nan, dropping this batch\n" + backward(0, 2) + barrier(1), "conditional_collective", [1]),
    "bytes that were no object": (
        traceback(1, "_pickle.UnpicklingError: invalid load key, 'x'.", (50, "main"), inner=[(lines.C10D, 9, "broadcast_object_list"), (lines.C10D, 8, "_tensor_to_object")])
        + ending([-15, 1]), "conditional_collective", []),
    "sizes that are nearly equal": (aborted(320, 256) + backward(0, error=GLOO_CLOSED), "shape_mismatch", []),
    "three sizes in one gather": (
        "".join(timeout(rank, op="_ALLGATHER_BASE", numel=2000 + 16 * rank) for rank in range(3)), "shape_mismatch", []),
    "a handler that logs the others' timeouts too": (
        "[rank 2] eval skipped: no such label\n" + "".join(f"[rank {rank}] eval skipped: Timed out waiting 9000ms for recv\n" for rank in (0, 1))
        + backward(0, 1, 2) + ending([1, 1, 1]), "evaluate_exception", [2]),
    "the others had swallowed a timeout": (barrier(0, 2, error=GAVE_UP) + barrier(1, error=GLOO_CLOSED) + ending([1, 1, 1]), "evaluate_exception", [1]),
    "an error under no_grad": (traceback(2, "KeyError: 7", (50, "main"), inner=NO_GRAD) + backward(0, 1, error=GLOO_CLOSED), "evaluate_exception", [2]),
    "a metric that could not be computed": (
        "[rank 1] could not compute the score: one class only\n" + backward(1) + traceback(0, GLOO_TIMEOUT, (55, "main"), (9, "validate"), inner=ALL_REDUCE),
        "evaluate_exception", [1]),
    "an iterator that ended on one rank": (lines.steps(5) + traceback(1, "StopIteration", (50, "main")) + ending([-15, 1]), "uneven_dataset", [1]),
    "rank 0 maps the data": (
        "Grouping:   8%|#         | 700/9000 [02:32<30:38, 48.01 examples/s]\n" + timeouts([1, 2, 3], seq=3, numel=1), "slow_rank", [0]),
    "rank 0 stops early": ("no gain in five epochs, stopping\n" + "".join(lines.init(rank, 3) for rank in range(3)) + backward(1, 2, error=LOCAL_CLOSED), "early_exit", [0]),
}  # fmt: skip


@pytest.mark.parametrize(("log", "cause", "culprits"), HANGS.values(), ids=HANGS)
def test_cause_and_culprits(log, cause, culprits):
    verdict = analyze_text(log).verdict
    assert (verdict.cause, verdict.culprit_ranks) == (cause, culprits)


@pytest.mark.parametrize("stamp", ["2026-03-04 10:20:{:02d}", "10:20:{:02d}", "03/04/2026 10:20:{:02d} -", "[03/04 10:20:{:02d} fit]:"])  # fmt: skip
def test_silence_before_a_kill_is_a_hang_however_the_time_is_written(stamp):
    steps = "".join(f"{stamp.format(step)} step {step} loss 1.5\n" for step in range(1, 9))
    hung, at_work = (analyze_text(steps + SIGTERM.format(time)).verdict for time in ("10:37:08.1", "10:20:09.1"))
    assert (hung.cause, at_work.cause, at_work.confidence) == ("undetermined", "external_kill", "high")
    assert "17 min" in hung.summary


def test_a_silence_of_whole_hours_may_be_a_time_zone_and_proves_nothing():
    verdict = analyze_text(lines.steps(8) + SIGTERM.format("12:20:09.1")).verdict
    assert (verdict.cause, verdict.confidence) == ("external_kill", "medium")
    assert "making progress" not in verdict.summary


def test_a_save_before_an_undated_kill_is_a_lead_and_one_after_it_is_not():
    steps, save, kill = "step 1 loss 2.0\nstep 2 loss 1.9\n", "saving checkpoint\n", SIGTERM.format("10:20:09.1")
    assert analyze_text(steps + save + kill).verdict.cause == "rank0_only_barrier"
    assert analyze_text(steps + kill + save).verdict.cause == "external_kill"


def test_a_handlers_word_on_the_launchers_own_signal_is_no_kill():
    signal, rest = ending([1, -15]).split("\n", 1)
    log = barrier(0) + backward(1) + f"{signal}\n[rank: 1] Received SIGTERM: 15\n{rest}"
    assert "external_kill" not in str(analyze_text(log))


def test_an_error_that_the_job_has_often_survived_is_no_clue():
    noise = "skipping a file (OSError('truncated'))\n"
    log = noise + lines.steps(3) + noise + timeouts([0, 1, 3]) + timeout(2, numel=1)
    assert analyze_text(log).verdict.cause == "uneven_dataset"


def test_a_fingerprint_keeps_the_number_that_it_prints():
    own, peer = lines.fingerprint(485, "BROADCAST", [1]), lines.fingerprint(485, "ALLREDUCE", [9000])
    assert "#485" in analyze_text(lines.mismatch(0, own, 1, peer) + "\n").verdict.summary


def test_sides_that_sound_alike_are_told_apart_by_size():
    summary = analyze_text(timeouts([0, 1, 2], numel=22500) + timeout(3, numel=22201)).verdict.summary
    assert "22,500" in summary
    assert "22,201" in summary


def test_a_shrug_ranks_the_alternatives_and_gives_each_a_check():
    report = analyze_text(timeout(2)).to_dict()
    assert report["verdict"]["cause"] == "undetermined"
    assert len(report["alternatives"]) == 3
    assert all(alternative["check"] for alternative in report["alternatives"])


def test_the_table_is_whole():
    assert set(PLACES) == set(CAUSES) == set(Story)
    assert set(CLUES) == set(Clue)
