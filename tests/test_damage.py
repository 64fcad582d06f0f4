"""Logs that were cut or collected in part must not turn a bystander into a culprit."""

import pickle

import pytest

from nccl_forensics import analyze, analyze_text
from tests.lines import dump_signal, ending, head, init, timeout, timeouts, traceback
from tests.simulator import Spec, simulate


def without_summary(text):
    return text[: text.index("[1]:")].replace("Root Cause (first observed failure):\n", "")


def old_style(text):
    """Up to 2.3 torchrun's lines do not give its pid."""
    return text.replace(" 900 torch/", " torch/")


def second_node(codes):
    """In a container, with the same pids as the first."""
    text = ending(codes, "gpu08", first_rank=2)
    return text.replace("1002", "1000").replace("1003", "1001").replace(" 902 ", " 900 ")


@pytest.mark.parametrize("one_file", [False, True])
def test_a_pid_is_not_looked_up_on_another_node(one_file, folder):
    first, second = without_summary(ending([-15, -11])), second_node([-6, -15])
    files = {"job.log": first + second} if one_file else {"gpu07.log": first, "gpu08.log": second}
    assert analyze(folder(files)).verdict.culprit_ranks in ([], [1])


def test_a_local_rank_is_not_global_beside_another_nodes_launcher(folder):
    crashed = traceback(None, "KeyError: 3", (20, "train")) + without_summary(second_node([-15, 1]))
    files = {"gpu07.log": old_style(ending([-6])), "gpu08.log": old_style(crashed)}
    assert analyze(folder(files)).verdict.culprit_ranks == []


def test_a_pid_that_nodes_share_is_resolved_within_its_file(folder):
    files = {
        "gpu07.log": ending([-6, -15]),
        "gpu08.log": traceback(None, "KeyError: 3", (20, "train")) + second_node([-15, 1]),
    }
    assert analyze(folder(files)).verdict.culprit_ranks == [3]


def steps_of(rank, count):
    return "".join(f"[rank{rank}] step {step} loss 1.5\n" for step in range(1, count + 1))


OWN_FILES = {f"rank{rank}.log": steps_of(rank, 6) + timeout(rank) * (rank != 2) for rank in range(4)}
LAUNCHER = ending([-6, -15, -15, -15])
SIGNS_OF_A_CUT = {
    "its steps stop early": {"rank2.log": steps_of(2, 3)},
    "it ends inside a line": {"rank2.log": steps_of(2, 6) + head(2)[:20]},
    "another file ends inside a line": {"rank0.log": OWN_FILES["rank0.log"][:-9]},
    "the launcher's summary is missing": {"launcher.log": without_summary(LAUNCHER)},
    "it ends before its counters": {
        "rank2.log": f"{head(2)}[PG ID 0 PG GUID 0(default_pg) Rank 2] Observed flight recorder dump signal from another rank\n",
        "rank0.log": OWN_FILES["rank0.log"][:-9],
    },
}


def test_silence_in_whole_files_names_the_rank(folder):
    assert analyze(folder({**OWN_FILES, "launcher.log": LAUNCHER})).verdict.culprit_ranks == [2]


@pytest.mark.parametrize("sign", SIGNS_OF_A_CUT)
def test_any_sign_of_a_cut_makes_a_silent_rank_only_a_suspect(sign, folder):
    verdict = analyze(folder({**OWN_FILES, "launcher.log": LAUNCHER, **SIGNS_OF_A_CUT[sign]})).verdict
    assert (verdict.culprit_ranks, verdict.suspect_ranks) == ([], [2])


def test_one_waiter_among_unseen_ranks_may_be_the_stray():
    log = timeout(0) + dump_signal(1, 39, 39)
    assert analyze_text(log, world_size=2).verdict.culprit_ranks == [1]
    assert analyze_text(log, world_size=4).verdict.culprit_ranks == []


def test_a_subgroups_missing_member_may_be_on_another_node():
    log = timeout(0, group="1(dp)") + dump_signal(1, 2, 2) + ending([-6, -15])
    assert analyze_text(log).verdict.culprit_ranks == []


@pytest.mark.parametrize("status", [True, False])
def test_a_ring_that_has_lost_the_stuck_call_does_not_put_its_rank_ahead(status, tmp_path):
    """All four are stuck in one call. The CPUs ran on, and only rank 3's recorder is large enough to hold it still."""
    spec = {"fault": "link_stall", "step": 2, "steps": 40, "log_every": 40, "dumps": True, "progress": "none"}
    short, long = (simulate(Spec(ring=ring, **spec)).files for ring in (24, 2000))
    for rank in range(4):
        name = f"comm_lib_trace_rank_{rank}"
        document = pickle.loads((long if rank == 3 else short)[name])
        assert (document["entries"][0]["state"] == "scheduled") == (rank != 3)
        (tmp_path / name).write_bytes(pickle.dumps(document | ({} if status else {"pg_status": {}}), 2))
    assert analyze(tmp_path).verdict.culprit_ranks == []


def test_the_summary_counts_only_the_ranks_in_the_call_that_it_names():
    log = timeouts(range(3), seq=3) + timeout(3, seq=25, group="7(tp)", number=1)
    assert analyze_text(log).verdict.summary.startswith(
        "Rank 3 waited 10 min in a gradient-sized all-reduce at collective #25"
    )


@pytest.mark.parametrize("put", [b"r\xff\xff\xff\x3f", b"p1073741823\n"])
def test_a_corrupt_dump_cannot_claim_gigabytes(put, folder):
    logs = folder({"job.log": timeout(0), "trace_1": b"\x80\x02}" + put + b"."})
    (skipped,) = analyze(logs).to_dict()["coverage"]["skipped"]
    assert skipped["reason"] == "not a readable dump: it is corrupt"


LOST_A_PEER = (
    f"{head(0)}[Rank 0] Collective WorkNCCL(SeqNum=32, OpType=_ALLGATHER_BASE, NumelIn=9000, NumelOut={{}}, Timeout(ms)=600000) "
    "raised the following async exception: NCCL error: remote process exited or there was a network error\n"
    "socketProgress: Connection closed by remote peer gpu09<4011>\n"
)


@pytest.mark.parametrize(("node", "world"), [(2, 2), (2, 6), (4, 4), (8, 16)])
def test_an_nccl_error_is_no_timeout_and_silence_beside_it_tells_nothing(node, world):
    report = analyze_text(LOST_A_PEER.format(9000 * world) + ending([-6] + [-15] * (node - 1)))
    assert report.verdict.culprit_ranks == []
    assert "10 min" not in report.verdict.summary


def test_one_nodes_log_does_not_make_the_other_nodes_silent():
    log = timeout(0, numel=1) + ending([-6, -15, -15, -15])
    assert analyze_text(log, world_size=4).verdict.culprit_ranks == [0]
    assert analyze_text(log, world_size=8).verdict.culprit_ranks == []


def test_a_group_that_is_stuck_by_itself_clears_a_silent_rank():
    in_world = timeouts([0, 1, 2, 4], seq=3, numel=2)
    in_group = "".join(timeout(rank, seq=4, group="4(dp)", number=rank - 5) for rank in (5, 6, 7))
    assert analyze_text(in_world + in_group + ending([-6] + [-15] * 7)).verdict.culprit_ranks == []


def test_a_message_that_names_nccls_host_is_not_taken_for_a_torn_line():
    log = init(0, 2, "lonesome-host") + "srun: error: lonesome-host: task 0: Exited with exit code 3\n"
    assert list(analyze_text(log).events.event) == ["communicator", "exit"]


def test_a_spawned_process_is_not_a_rank_beside_torchs_prefix_of_a_later_node():
    error = "-- Process 1 terminated with the following error:\n" + traceback(None, "KeyError: 3", (5, "train"))
    assert analyze_text(error).verdict.culprit_ranks == [1]
    assert analyze_text("[rank8]: step 1 loss 2\n[rank9]: step 1 loss 2\n" + error).verdict.culprit_ranks == []


@pytest.mark.parametrize("start", ["status", "going down"])
def test_a_log_that_starts_inside_the_reports_may_have_lost_one(start):
    whole = timeouts([1, 2, 3]) + ending([-15, -6, -15, -15])
    assert analyze_text(whole).verdict.culprit_ranks == [0]
    going_down = f"{head(1)}[Rank 1] Some NCCL operations have failed or timed out.\n"
    assert (
        analyze_text({"status": whole.split("\n", 1)[1], "going down": going_down + whole}[start]).verdict.culprit_ranks
        == []
    )


def test_a_rank_that_only_a_gathers_size_implies_is_unseen():
    log = timeouts(range(7), op="_ALLGATHER_BASE", numel=1000).replace("NumelOut=1000", "NumelOut=8000")
    verdict = analyze_text(log + ending([-6] + [-15] * 6)).verdict
    assert (verdict.culprit_ranks, verdict.suspect_ranks) == ([], [7])


def test_many_idle_ranks_against_one_waiter_are_not_named():
    idle = "".join(dump_signal(rank, 39, 39) for rank in (0, 1, 3))
    assert analyze_text(timeout(2) + idle + ending([-15, -15, -6, -15])).verdict.culprit_ranks == []


def test_one_prompt_report_does_not_show_that_an_old_watchdog_looks_often():
    old = timeout(0).split("\n")[0].replace(head(0), "[E ProcessGroupNCCL.cpp:475] ") + "\n"
    verdict = analyze_text(old + ending([-6, -15])).verdict
    assert (verdict.culprit_ranks, verdict.suspect_ranks) == ([], [1])


def test_a_launchers_lines_of_equal_length_are_not_taken_for_a_wrap():
    logger = "torch.distributed.elastic.multiprocessing.api"
    log = traceback(None, "IndexError: index 10 is out of bounds for dimension 0", (5, "train"))
    log += "".join(f"WARNING:{logger}:Sending process {pid} closing signal SIGTERM\n" for pid in (4100, 4102, 4103))
    log += f"ERROR:{logger}:failed (exitcode: 1) local_rank: 1 (pid: 4101) of binary: /opt/venv/bin/python\n"
    log += "".join(f"{'x' * (90 + extra)}\n" for extra in range(4))
    assert list(analyze_text(log).events.line) == [6, 7, 8, 9, 10]
