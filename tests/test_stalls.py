"""Who and why in a hang, with the traps that lead to false blame."""

import re

import pytest

from nccl_forensics import analyze, analyze_text
from tests import lines
from tests.lines import (
    ALL_REDUCE,
    BACKWARD,
    BARRIER,
    GLOO_CLOSED,
    GLOO_TIMEOUT,
    dump_signal,
    ending,
    timeout,
    timeouts,
    traceback,
)
from tests.simulator import Spec, simulate

FOUR_ENDED = ending([-6, -15, -15, -15])


def in_backward(*ranks, error=GLOO_TIMEOUT):
    return "".join(traceback(rank, error, (50, "main"), (20, "train"), inner=BACKWARD) for rank in ranks)


def in_evaluation(*ranks):
    return "".join(traceback(rank, GLOO_TIMEOUT, (55, "main"), (30, "evaluate"), inner=ALL_REDUCE) for rank in ranks)


def bare(rank, seq, ran):
    return f"[E ProcessGroupNCCL.cpp:821] [Rank {rank}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum={seq}, OpType=ALLREDUCE, Timeout(ms)=1800000) ran for {ran} milliseconds before timing out.\n"


def checked(rank, own, peer_rank, peer):
    return lines.mismatch(rank, lines.fingerprint(*own), peer_rank, lines.fingerprint(*peer)) + "\n"


def called_from(rank, *functions):
    frames = [f"all_reduce from {lines.C10D}:2500", *(f"{function} from /work/train.py:30" for function in functions)]
    stack = "".join(f"#{depth} {frame}\n" for depth, frame in enumerate(frames))
    return f"{lines.head(rank)}Stack trace of the failed collective: \n{stack}\n"


def scoring(*ranks):
    return "".join(timeout(rank, numel=1) + called_from(rank, "evaluate", "<module>") for rank in ranks)


def old_ending(codes, **node):
    """torchrun up to 2.0, whose lines have neither time nor pid."""
    return re.sub(
        r"(?m)^[WE]0304 .*?\] ", "ERROR:torch.distributed.elastic.multiprocessing.api:", ending(codes, **node)
    )


SECOND_NODE = {"host": "gpu08", "first_rank": 2}

NAMED = {
    "back in training after an earlier score": ("val_acc=0.27\n" + scoring(0, 1, 3) + timeout(2), "evaluate_exception", [2]),
    "two nodes' launchers with one pid": (
        traceback(1, "KeyError: 4", (50, "main")) + ending([-15, 1]) + timeouts([2, 3])
        + ending([-6, -15], **SECOND_NODE).replace(" 902 ", " 900 "), "rank_exception", [1]),
    "another node's timeouts after a summary": (
        old_ending([-15, -11]) + bare(2, 5, 1800001) + bare(3, 5, 1800002) + old_ending([-6, -15], **SECOND_NODE), "process_crash", [1]),
    "a scalar against gradients": (timeouts([0, 1, 3]) + timeout(2, numel=1), "uneven_dataset", [2]),
    "the start of a new pass": (timeout(1) + timeout(6, op="BROADCAST", numel=5056), "uneven_dataset", [6]),
    "evaluation inside Join": (timeout(0, enqueued=41) + timeout(1, numel=1, enqueued=900), "uneven_dataset", [0]),
    "fewer steps, by their own count": (
        "rank 0 step 1/7\nrank 1 step 1/8\n" + timeout(0, numel=1) + timeout(1), "uneven_dataset", [0]),
    "rank 0 in a scalar call": (timeouts([1, 2, 3]) + timeout(0, numel=1), "rank0_only_barrier", [0]),
    "a barrier in a save": (
        in_backward(1, 2) + traceback(0, GLOO_CLOSED, (60, "main"), (9, "save_model"), inner=BARRIER), "rank0_only_barrier", [0]),
    "rank 0 alone after training": ("Training complete\n" + timeout(0, numel=1), "rank0_only_barrier", [0]),
    "a peer's length read as an op": (checked(1, (8, "ALLREDUCE", [64000]), 0, (0, "REDUCE")), "rank0_only_barrier", [0]),
    "a logged error in evaluation": ("[rank 1] evaluation failed\n" + in_evaluation(0) + in_backward(1), "evaluate_exception", [1]),
    "a skipped batch": ("[rank 3] skipping this batch\n" + timeouts([0, 1, 2]) + timeout(3, numel=1), "conditional_collective", [3]),
    "a stray broadcast": (timeouts([0, 2, 3]) + timeout(1, op="BROADCAST", numel=300), "conditional_collective", [1]),
    "another module's shard": (
        timeouts([0, 1, 3], op="_ALLGATHER_BASE") + timeout(2, op="_ALLGATHER_BASE", numel=9000), "divergent_graph", [2]),
    "one dimension differs": (
        checked(0, (8, "ALLGATHER", [4, 9]), 2, (8, "ALLGATHER", [3, 9])) + checked(1, (8, "ALLGATHER", [4, 9]), 2, (8, "ALLGATHER", [3, 9])),
        "shape_mismatch", [2]),
    "silent while all others report": (timeouts([0, 1, 3]) + FOUR_ENDED, "slow_rank", [2]),
    "idle by its own counters": (timeouts([0, 2]) + dump_signal(1, 39, 39), "slow_rank", [1]),
    "a monitored barrier": ("RuntimeError: [Rank 0]: Ranks 3 failed to pass monitoredBarrier in 9000 ms\n", "slow_rank", [3]),
    "a desync report": (
        timeout(1) + "\t     [2] finished collective #39, but didn't join collective #40 (count from 1)\n", "slow_rank", [2]),
    "gone, with a warning at exit": (
        "[rank1]:[W304 10:30:00.1 ProcessGroupNCCL.cpp:1] Warning: WARNING: destroy_process_group() was not called\n" + timeouts([0, 2]),
        "uneven_dataset", [1]),
    "gone, after saying so": ("[rank 1] time is up, exiting\n" + in_backward(0, 2, error=GLOO_CLOSED) + ending([1, 0, 1]), "early_exit", [1]),
    "one call behind everyone": (timeouts(range(1, 8), seq=41) + timeout(0), "undetermined", [0]),
}  # fmt: skip

NOBODY = {
    "an abort whose reason is in another file": ending([-15, -6, -15, -15]),
    "an abort among waiters": timeouts([0, 2, 3]) + ending([-6, -6, -15, -15]),
    "killed before its slow watchdog looked": bare(0, 5, 1803100) + bare(2, 5, 1800400) + bare(3, 5, 1806900) + old_ending([-6, -15, -15, -15]),
    "the same behind a collector's timestamps": re.sub(r"(?m)^(?=.)", "2026-03-04T10:40:00.1Z ",
        bare(0, 5, 1803100) + bare(2, 5, 1800400) + bare(3, 5, 1806900) + old_ending([-6, -15, -15, -15])),
    "a CPU that ran on into evaluation": "[rank 2] evaluating\n" + scoring(0, 1, 3) + timeout(2),
    "an old watchdog that happened to be prompt": bare(0, 5, 1800100) + old_ending([-6, -15]),
    "alive, yet its answer to the dump signal is missing": timeouts([0, 1, 3]) + dump_signal(0, 40, 39, "this local rank") + FOUR_ENDED,
    "cut after a report's stack": timeouts([1, 2, 3]) + called_from(3, "train", "<module>"),
    "the many may have run out under FSDP": timeouts([1, 2, 3], numel=1) + timeout(0, op="_ALLGATHER_BASE"),
    "the many may have run out before a buffer broadcast": timeouts([0, 1, 3], numel=1) + timeout(2, op="BROADCAST", numel=9600),
    "the many may have run out and begun to evaluate": scoring(0, 1, 3) + timeout(2),
    "a scalar that the CPU ran past is no barrier": timeout(0) + timeout(1, numel=1, enqueued=44),
    "a scalar from the training loop": timeout(0) + timeout(1, numel=1) + called_from(1, "train", "<module>"),
    "two of a subgroup of unknown size": timeout(4, group="3(dp)", number=0, numel=1) + timeout(6, group="3(dp)", number=1),
    "two ranks, folded": timeout(0) + timeout(1, numel=1) + "(Worker pid=7) text [repeated 3x across cluster]\n",
    "two are silent": timeouts([0, 1]) + FOUR_ENDED,
    "a paste that may be cut": timeouts([0, 1, 3]),
    "everyone waits": timeouts(range(4)) + FOUR_ENDED,
    "the alarm's source is no culprit": dump_signal(0, 62, 62, "rank 1") + dump_signal(1, 62, 62, "this local rank"),
    "a waiter that got the signal first": timeouts([0, 2, 3]) + dump_signal(1, 40, 39) + FOUR_ENDED,
    "Ray folded the lines": timeouts([0, 1, 3]) + "(Worker pid=7) text [repeated 3x across cluster]\n" + FOUR_ENDED,
    "numbers of different groups": timeouts([0, 1], group="1(tp)") + timeout(2, seq=7, group="2(tp)", number=0),
    "old lines from several subgroups": bare(1, 5, 1800001) + bare(1, 90, 1800002) + bare(2, 5, 1800003) + bare(3, 5, 1800004) + FOUR_ENDED,
    "sends count apart": timeouts(range(1, 8), seq=41) + timeout(0, seq=3, op="SEND"),
    "two ranks and no clue": timeout(0, op="REDUCE", numel=1) + timeout(1, op="BROADCAST", numel=1),
    "the many may have run out": timeouts([0, 1, 3], numel=1) + timeout(2),
    "a staircase of broadcasts": "".join(timeout(rank, seq=20 + 8 * rank, op="BROADCAST") for rank in range(8)),
    "the majority is the one behind": timeouts(range(1, 8)) + timeout(0, seq=41),
    "rank 0's stray call": timeout(0, numel=4) + "\t     [1] finished collective #39, but didn't join collective #40\n",
    "only rank 0's output": timeout(0, numel=1),
    "a stuck watchdog": lines.head(3) + "[PG 0 Rank 3] Heartbeat monitor timed out!\n",
    "a barrier that may be the innocent side": checked(3, (8, "BARRIER"), 0, (0, "GATHER")),
}  # fmt: skip


@pytest.mark.parametrize(("log", "cause", "culprits"), NAMED.values(), ids=NAMED)
def test_names_the_rank_and_the_cause(log, cause, culprits):
    verdict = analyze_text(log).verdict
    assert (verdict.cause, verdict.culprit_ranks, verdict.outcome) == (cause, culprits, "failed")


@pytest.mark.parametrize("log", NOBODY.values(), ids=NOBODY)
def test_blames_nobody(log):
    verdict = analyze_text(log).verdict
    assert (verdict.culprit_ranks, verdict.outcome) == ([], "failed")
    assert verdict.confidence != "high"


def test_a_rank_whose_file_is_missing_is_unseen_and_one_with_an_empty_file_is_silent(folder):
    logs = folder({f"rank{rank}.log": timeout(rank) for rank in (0, 1, 3)})
    assert analyze(logs, world_size=4).verdict.culprit_ranks == []
    assert "unseen" in set(analyze(logs).timeline.query("rank == 2").state)
    folder({"rank2.log": ""})
    assert analyze(logs, world_size=4).verdict.culprit_ranks == [2]


def test_an_empty_node_log_does_not_make_its_ranks_silent(folder):
    logs = folder({"gpu01.log": timeouts([0, 1, 2]) + ending([-6, -15, -15]), "gpu02.log": ""})
    assert analyze(logs, world_size=4).verdict.culprit_ranks == []


def test_an_exit_long_after_its_timeout_is_the_same_run(folder):
    logs = folder({f"rank{rank}.log": timeout(rank, numel=1 if rank == 2 else 9000) for rank in range(4)})
    folder({"launcher.log": ending([-6, -15, -15, -15], time="10:50:02")})
    assert [run["culprit_ranks"] for run in analyze(logs).to_dict()["attempts"]] == [[2]]


def test_in_a_cycle_only_the_awaited_rank_is_named(tmp_path):
    """Rank 4 skips a layer. The rest of its data-parallel group reach the barrier with it, in good order."""
    spec = Spec(fault="divergent_graph", rank=4, step=2, layout="3d", world=16, tensor=4, pipeline=1, dumps=True)
    report = analyze(simulate(spec).write(tmp_path))
    assert report.verdict.culprit_ranks == [4]


def test_uninitialised_counters_are_not_compared():
    log = "".join(
        timeout(rank, seq=1).replace("work: 0", f"work: {3904955349522264369 * (rank % 2)}") for rank in range(4)
    )
    verdict = analyze_text(log + FOUR_ENDED).verdict
    assert (verdict.cause, verdict.scope) == ("transport_setup", "all_ranks")


def coll_log(calls):
    starts = "".join(lines.init(rank, 4) for rank in range(4))
    return starts + "".join(lines.coll(rank, 4) for call in range(300) for rank in range(4) if call < calls[rank])


def test_coll_lines_name_a_rank_only_past_what_a_buffer_could_hide():
    assert analyze_text(coll_log([300, 300, 200, 300])).verdict.culprit_ranks == [2]
    assert analyze_text(coll_log([300, 300, 290, 300])).verdict.culprit_ranks == []


def test_a_torn_debug_file_shows_no_laggard():
    torn = lines.coll(1, 4)[:62] + lines.coll(0, 4)
    report = analyze_text(coll_log([300, 300, 200, 300]) + torn)
    assert report.verdict.culprit_ranks == []
    assert "torn" in str(report)


def test_the_timeline_gives_completed_stuck_and_enqueued():
    timeline = analyze_text(timeout(0, enqueued=44) + timeout(1)).timeline
    assert timeline.query("rank == 0")[["seq_num", "state"]].values.tolist() == [
        [39, "completed"],
        [40, "stuck"],
        [44, "enqueued"],
    ]


def test_says_when_the_stall_began_and_what_came_before():
    report = analyze_text("Saving model checkpoint to out/500\n" + lines.steps(5) + timeouts([0, 1])).to_dict()
    assert (report["stall_began"], report["last_step"], report["last_checkpoint"]["line"]) == (
        "04 Mar 10:30:00",
        "step 5",
        1,
    )


def test_a_frozen_bar_is_never_an_all_clear():
    report = analyze_text("Epoch 3:  40%|####      | 8/20 [00:31<00:40,  1.0it/s]")
    assert (report.verdict.cause, report.verdict.outcome) == ("undetermined", "unfinished")
    assert "nccl-forensics run" in str(report)


@pytest.mark.parametrize(
    ("start", "setting"),
    [
        ("***** Running training *****", "ddp_timeout="),
        ("Initializing distributed: GLOBAL_RANK: 0, MEMBER: 1/4", "DDPStrategy(..., timeout="),
        ("Num processes: 4", "InitProcessGroupKwargs("),
        ("", "init_process_group("),
    ],
)
def test_timeout_advice_speaks_the_framework(start, setting):
    report = analyze_text(
        f"{start}\n[rank 0] saving the model\n" + timeouts([1, 2, 3], numel=1, ms=60_000) + ending([-15, -6, -15, -15])
    )
    assert (report.verdict.action, report.verdict.culprit_ranks) == ("raise_timeout", [0])
    assert setting in str(report)
    assert any("PyTorch's default is at least 10 min" in note for note in report.to_dict()["notes"])


def test_the_next_run_is_watched_for_less_than_its_timeout():
    assert "run --stall 60 -- " in str(analyze_text(bare(2, 500, 1800001)))
    assert "run --stall 10 -- " in str(analyze_text(timeouts([2], ms=20_000)))


def test_an_exception_after_a_ranks_own_timeout_is_an_echo():
    log = (
        timeouts([1, 2, 3], numel=1)
        + traceback(2, "FileNotFoundError: model.pt", (70, "main"))
        + ending([-15, -15, 1, -15])
    )
    report = analyze_text(log)
    assert (report.verdict.cause, report.verdict.culprit_ranks) == ("slow_rank", [0])
    assert '"Root Cause" names rank 2' in str(report)


def test_two_runs_in_one_paste():
    first = timeouts([0, 1, 3]) + FOUR_ENDED
    second = timeouts([0, 2, 3], seq=77, time="11:50:00") + timeout(1, seq=77, numel=1, time="11:50:00")
    report = analyze_text(first + "Then I tried again:\n" + second).to_dict()
    assert [(run["cause"], run["culprit_ranks"]) for run in report["attempts"]] == [
        ("slow_rank", [2]),
        ("uneven_dataset", [1]),
    ]
    assert report["verdict"] == report["attempts"][1]
    assert analyze_text(first + second, attempt=0).verdict.culprit_ranks == [2]


def test_runs_in_different_files_of_one_folder_are_kept_apart(folder):
    logs = folder(
        {
            "a.out": timeouts([0, 1, 2], time="12:00:00") + FOUR_ENDED.replace("10:41", "12:01"),
            "b.out": timeouts([0, 1, 3]) + FOUR_ENDED,
        }
    )
    assert [run["culprit_ranks"] for run in analyze(logs).to_dict()["attempts"]] == [[2], [3]]


def test_of_two_ranks_the_one_in_a_scalar_all_reduce_is_only_a_suspect_until_it_says_more():
    log = timeout(0, enqueued=40) + timeout(1, numel=1)
    verdict = analyze_text(log + ending([-6, -6])).verdict
    assert (verdict.cause, verdict.culprit_ranks, verdict.suspect_ranks) == ("uneven_dataset", [], [1])
    verdict = analyze_text(log + "[rank1]: starting validation\n" + ending([-6, -6])).verdict
    assert (verdict.cause, verdict.culprit_ranks) == ("uneven_dataset", [1])


def test_a_local_rank_is_not_placed_by_another_launchers_summary():
    cut = ending([-15, -11], **SECOND_NODE).partition("[1]:")[0]
    verdict = analyze_text(cut + timeouts([0]) + ending([-6, -15])).verdict
    assert (verdict.cause, verdict.culprit_ranks) == ("process_crash", [])


def test_of_two_ranks_one_may_have_skipped_the_metric_that_the_other_reduces():
    log = "[rank1]: evaluating\n" + timeout(0, enqueued=42) + timeout(1, numel=2) + ending([-6, -6])
    assert analyze_text(log).verdict.culprit_ranks == []


def test_a_log_that_stops_after_one_of_two_timeouts_blames_nobody():
    log = (
        lines.init(0, 2)
        + lines.init(1, 2)
        + timeout(1)
        + lines.head(1)
        + "[Rank 1] Some NCCL operations have failed or timed out.\n"
    )
    assert analyze_text(log).verdict.culprit_ranks == []


def test_one_nodes_log_does_not_make_the_other_nodes_ranks_silent():
    report = analyze_text(lines.init(0, 4) + lines.init(1, 4) + timeouts([0, 1]) + ending([-6, -6]))
    assert "2-3   ?     no report here" in str(report)


def test_a_short_log_with_long_lines_is_not_taken_for_a_wrapped_one():
    log = traceback(None, "IndexError: index 10 is out of bounds for dimension 0 with size 10", (93, "evaluate"))
    verdict = analyze_text(log + old_ending([1, -15]) + "x" * 70 + "\n" + "y" * 60 + "\n" + "z" * 60 + "\n").verdict
    assert (verdict.cause, verdict.culprit_ranks) == ("evaluate_exception", [0])


def test_a_silent_file_blames_nobody_when_others_stop_in_mid_report(folder):
    going_down = lines.head(0) + "[Rank 0] Some NCCL operations have failed or timed out.\n"
    logs = folder(
        {"rank0.log": timeout(0) + going_down, "rank1.log": timeout(1), "rank2.log": "", "rank3.log": timeout(3)}
    )
    verdict = analyze(logs, world_size=4).verdict
    assert (verdict.culprit_ranks, verdict.suspect_ranks) == ([], [2])


def test_a_rank_that_trains_while_others_evaluate_may_only_have_had_a_batch_more():
    report = analyze_text(in_evaluation(0, 2) + in_backward(1))
    assert (report.verdict.cause, report.verdict.culprit_ranks, report.verdict.suspect_ranks) == (
        "evaluate_exception",
        [],
        [1],
    )
    assert report.to_dict()["alternatives"][0]["cause"] == "uneven_dataset"
