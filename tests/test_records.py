"""What the records of `run` add to a diagnosis. test_run.py has the wrapper and the recorder."""

import json

import pytest

from nccl_forensics import InputError, analyze
from tests.records import (
    BACKWARD,
    BARRIER,
    GATHER,
    LOADING,
    SAVING,
    TORCH,
    at,
    c10d,
    caught,
    entry,
    in_main,
    loader,
    recording,
    stack,
)

IN_THE_NINTH = at(BACKWARD, loader(9))
RAN_OUT = at(BARRIER, loader(8, spent=True))
IN_EVALUATE = ("/job/scoring.py", 55, "evaluate")
backends = pytest.mark.parametrize("backend", ["gloo", "nccl"])


@pytest.fixture
def verdict(folder):
    return lambda *ranks, **shared: analyze(folder(recording(*ranks, **shared))).verdict


@backends
def test_a_loader_that_ended_first(verdict, backend):
    found = verdict(IN_THE_NINTH, IN_THE_NINTH, RAN_OUT, backend=backend)
    assert (found.cause, found.culprit_ranks, found.confidence) == ("uneven_dataset", [2], "high")
    assert found.summary.startswith("The loader of rank 2 ended after 8 batches, where that of rank 0 gave 9")
    assert found.location.line == 21


def test_the_many_can_be_the_ones_that_ran_out(verdict):
    assert verdict(RAN_OUT, RAN_OUT, RAN_OUT, IN_THE_NINTH).culprit_ranks == [0, 1, 2]


def test_a_rank_that_ran_out_and_ended(verdict):
    found = verdict(IN_THE_NINTH, at(None, loader(8, spent=True)))
    assert (found.cause, found.culprit_ranks) == ("uneven_dataset", [1])


def test_with_loaders_of_one_length_a_rank_past_the_loop_skipped_a_step(verdict):
    through = at(BARRIER, loader(9, spent=True))
    found = verdict(through, through, IN_THE_NINTH)
    assert (found.cause, found.culprit_ranks) == ("conditional_collective", [0, 1])


def test_a_loader_that_is_begun_again_at_once_is_not_uneven(verdict):
    cycling = at(BACKWARD, loader(9, spent=True), loader(3, number=2))
    found = verdict(at(BARRIER, loader(8, spent=True), loader(3, number=2)), cycling, cycling)
    assert (found.cause, found.culprit_ranks) == ("rank0_only_barrier", [0])


def test_unequal_loops_that_all_ranks_have_left_do_no_harm(verdict):
    short, long = (at(BACKWARD, loader(count, spent=True, site=2), loader(4)) for count in (2, 3))
    found = verdict(at(BARRIER, loader(3, spent=True, site=2), loader(3)), long, short)
    assert (found.cause, found.culprit_ranks) == ("rank0_only_barrier", [0])


@backends
def test_an_error_that_cut_evaluation_short(verdict, backend):
    found = verdict(at(GATHER), at(BARRIER, caught=[caught(33, 35, IN_EVALUATE)]), at(GATHER), backend=backend)
    assert (found.cause, found.culprit_ranks) == ("evaluate_exception", [1])
    assert found.summary.startswith(
        "Rank 1 caught KeyError in evaluate (scoring.py:55) and skipped the collective in evaluate (scoring.py:58)"
    )


@pytest.mark.parametrize(
    ("mine", "theirs"),
    [([caught(10, 12)], []), ([caught(33, 35, IN_EVALUATE)], [caught(33, 35, IN_EVALUATE)])],
    ids=["in another block", "on every rank"],
)
def test_other_caught_errors_say_nothing(verdict, mine, theirs):
    found = verdict(at(GATHER, caught=theirs), at(BARRIER, caught=mine), at(GATHER, caught=theirs))
    assert "KeyError" not in found.summary


@backends
def test_a_busy_rank_is_named_with_its_line(verdict, backend):
    found = verdict(at(SAVING), at(BARRIER), at(BARRIER), backend=backend)
    assert (found.cause, found.culprit_ranks, found.location.line) == ("slow_rank", [0], 8)


@pytest.mark.parametrize("key", ["nccl_forensics_record", "nccl_forensics_snapshot"])
def test_the_line_in_a_stuck_worker(folder, key):
    loop, fetch = (f"{TORCH}/utils/data/_utils/{name}.py" for name in ("worker", "fetch"))
    idle = stack(("/job/train.py", 21, "main"), (loop, 300, "_worker_loop"))
    stuck = idle + stack((fetch, 50, "fetch"), ("/job/data.py", 19, "__getitem__"))
    workers = [{"pid": 7, "stack": idle}, {"pid": 8, "stack": stuck}]
    files = recording(at(BACKWARD), at(LOADING, workers=workers), at(BACKWARD))
    found = analyze(folder({name: text.replace("nccl_forensics_record", key) for name, text in files.items()})).verdict
    assert (found.culprit_ranks, found.location.file, found.location.line) == ([1], "/job/data.py", 19)


@backends
def test_one_nodes_records_blame_nobody_on_another(verdict, backend):
    found = verdict(IN_THE_NINTH, IN_THE_NINTH, None, None, backend=backend)
    assert found.culprit_ranks == []


def test_a_pause_in_which_nobody_waits_is_no_hang(verdict):
    found = verdict(at(SAVING), at(SAVING))
    assert (found.culprit_ranks, found.outcome) == ([], "unfinished")


def test_ranks_that_all_left_have_completed(verdict):
    found = verdict(at(None), at(None))
    assert (found.cause, found.outcome) == ("no_failure", "completed")


def test_a_kill_after_a_recorded_stall_is_not_the_cause(folder):
    log = {
        "recording_001/output_node0_9.log": "slurmstepd: error: *** JOB 77 ON node0 CANCELLED AT 2026-03-01T10:06:00 ***\n"
    }
    assert analyze(folder(recording(IN_THE_NINTH, RAN_OUT) | log)).verdict.cause == "uneven_dataset"


@pytest.mark.parametrize("earlier", ["recording_001/attempt_0", "recording_002/attempt_0"], ids=["run", "restart"])
def test_an_earlier_recording_or_attempt_is_kept_apart(folder, earlier):
    files = recording(at(SAVING), at(BARRIER), at(BARRIER), name=earlier)
    later = "recording_002/attempt_0" if "001" in earlier else "recording_002/attempt_1"
    logs = folder(files | recording(IN_THE_NINTH, IN_THE_NINTH, RAN_OUT, name=later, day=2))
    assert [analyze(logs, attempt=number).verdict.culprit_ranks for number in (0, 1, None)] == [[0], [2], [2]]


def test_thousands_of_ranks(verdict):
    found = verdict(*[IN_THE_NINTH] * 1500, RAN_OUT, *[IN_THE_NINTH] * 547, backend="nccl")
    assert (found.cause, found.culprit_ranks, found.culprit_hosts) == ("uneven_dataset", [1500], ["node187"])


def test_a_newer_format_is_refused(folder):
    files = {name: text.replace('record": 1', 'record": 2') for name, text in recording(RAN_OUT).items()}
    with pytest.raises(InputError, match="record format 2 needs a newer"):
        analyze(folder(files))


def test_records_are_listed_as_events(folder, command):
    logs = folder(recording(at(BARRIER, loader(8, spent=True), caught=[caught(33, 35)])))
    rows = map(json.loads, command("events", logs, "--format", "jsonl")[1].splitlines())
    detail = next(row["detail"] for row in rows if row["event"] == "record")
    assert (detail["passes"][0]["batches"], detail["caught"][0]["exception"]) == (8, "KeyError")


def test_a_failed_launch_command_is_no_success_though_every_rank_left(folder):
    log = {"recording_001/status_node0_9.log": "nccl-forensics run: the job failed with status 3\n"}
    assert analyze(folder(recording(at(None), at(None)) | log)).verdict.outcome == "failed"


def test_a_loader_is_short_against_the_length_that_the_others_asked_for(verdict):
    found = verdict(at(BARRIER, loader(8, spent=True)), at(BACKWARD, loader(7, length=9)))
    assert (found.cause, found.culprit_ranks) == ("uneven_dataset", [0])


def test_the_error_that_ends_a_waiter_does_not_hide_its_loop(verdict):
    failed = at(None, loader(9, is_open=False), state="failed", exception="RuntimeError", stacks=[BACKWARD[0]])
    found = verdict(at(None, loader(8, spent=True)), failed)
    assert (found.cause, found.culprit_ranks) == ("uneven_dataset", [0])


def test_the_rank_that_gloo_aborts_is_a_waiter(folder):
    frames = "".join(
        f'  File "{each["file"]}", line {each["line"]} in {each["function"]}\n' for each in GATHER[0][::-1]
    )
    files = {
        "recording_001/attempt_0/stacks_rank0.txt": f"Fatal Python error: Aborted\n\nThread 0x00007f0000000000 (most recent call first):\n{frames}",
        "recording_001/output_node0_9.log": "  what():  [enforce fail at /gloo/transport/tcp/pair.cc:456] op.preamble.length <= op.nbytes. 4000 vs 8\n",
    }
    failed = at(None, state="failed", exception="RuntimeError", stacks=[BACKWARD[0]])
    report = analyze(folder(files | recording(None, failed, at(GATHER))))
    assert (report.to_dict()["waiting_rank_ranges"], report.verdict.cause) == ([[0, 2]], "evaluate_exception")


def test_a_hang_just_as_one_rank_begins_its_next_pass(verdict):
    found = verdict(IN_THE_NINTH, at(GATHER, loader(8, spent=True), loader(1, number=2)))
    assert (found.cause, found.culprit_ranks) == ("uneven_dataset", [1])


def test_an_earlier_pass_from_another_place_shows_a_loaders_length(verdict):
    short = at(BARRIER, loader(8, spent=True, site=2), loader(8, spent=True))
    found = verdict(short, at(BACKWARD, loader(9, spent=True, site=2), loader(7)))
    assert (found.cause, found.culprit_ranks) == ("uneven_dataset", [0])


def test_a_rank_that_calls_exit_is_named_with_that_line(verdict):
    ending = [*in_main(12)[:-1], {"file": "/job/train.py", "line": 12, "function": "main", "source": "sys.exit(0)"}]
    found = verdict(at(BACKWARD), at(None, stacks=[ending]), at(None, stacks=[ending]))
    assert (found.cause, found.culprit_ranks, found.location.line) == ("early_exit", [1, 2], 12)


GRADIENTS, SCALAR = ("all_reduce", [[5000]]), ("all_reduce", [[1]])


def after(calls, files):
    """The records with these finished calls before their last."""
    documents = {name: json.loads(text) for name, text in files.items()}
    for document in documents.values():
        entries = document["processes"][0]["flight_recorder"]["entries"]
        entries[:1] = [entry(number, *call, False, "gloo") for number, call in enumerate(calls, 31 - len(calls))]
    return {name: json.dumps(document) for name, document in documents.items()}


@pytest.mark.parametrize(
    ("calls", "odd"),
    [
        ([SCALAR, GRADIENTS] * 5, [1]),
        ([GRADIENTS], [0]),
        ([SCALAR] * 5 + [GRADIENTS] * 3, [0]),
        ([GRADIENTS, SCALAR, SCALAR] * 4 + [GRADIENTS, SCALAR], [1]),
    ],
    ids=["in every step", "never", "only at start-up", "twice in every step"],
)
def test_the_last_steps_show_which_side_of_a_call_is_odd(folder, calls, odd):
    logged = in_main(23, c10d("all_reduce")), *SCALAR
    found = analyze(folder(after(calls, recording(at(logged, loader(9)), at(BACKWARD, loader(9)))))).verdict
    assert (found.cause, found.suspect_ranks) == ("conditional_collective", odd)


def test_a_rank_that_makes_a_steps_call_twice_running_missed_the_gradients(folder):
    logged = in_main(23, c10d("all_reduce")), *SCALAR
    records = after([GRADIENTS, SCALAR] * 5, recording(at(logged, loader(9)), at(BACKWARD, loader(9))))
    found = analyze(folder(records)).verdict
    assert found.culprit_ranks + found.suspect_ranks == [0]


def test_a_rank_that_repeats_one_call_is_in_that_loop_and_not_past_another(folder):
    gathering = in_main(33, ("/job/train.py", 14, "go"), c10d("all_gather")), "all_gather", [[8]]
    found = analyze(folder(after([gathering[1:]] * 7, recording(at(gathering), at(BACKWARD))))).verdict
    assert (found.cause, found.culprit_ranks + found.suspect_ranks) == ("uneven_dataset", [1])


def test_an_error_in_the_last_batch_does_not_put_a_rank_past_the_loop(verdict):
    failed = at(None, loader(9, spent=True), state="failed", exception="RuntimeError", stacks=[GATHER[0]])
    assert verdict(failed, IN_THE_NINTH).culprit_ranks == []


def test_a_rank_that_is_ended_while_it_prints_its_error_was_not_busy(folder):
    frame = f'  File "{TORCH}/distributed/distributed_c10d.py", line 1928 in _distributed_excepthook\n'
    files = {
        "recording_001/attempt_0/stacks_rank1.txt": f"Current thread 0x00007f0000000000 (most recent call first):\n{frame}"
    }
    assert analyze(folder(files | recording(at(BACKWARD), None, at(BACKWARD)))).verdict.culprit_ranks == []


def test_slow_work_whose_bar_ran_through_the_stall_gets_a_timeout_first(folder):
    bar = {"recording_001/output_node0_9.log": " 10%|#         | 14/140 [02:03<18:27,  8.79s/it]"}
    advice = analyze(folder(recording(at(LOADING), at(BARRIER), at(BARRIER)) | bar)).to_dict()["advice"]
    assert "timedelta(minutes=40)" in advice[-1]["code"]
