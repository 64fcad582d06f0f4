"""What the timeline makes of each process, whatever the diagnosis then concludes."""

import json
import re
import textwrap

import pytest

from nccl_forensics.parsing import digest_input
from nccl_forensics.reading import Input
from nccl_forensics.timeline import Layout, State, build_attempts
from tests.lines import ALL_REDUCE, BARRIER, C10D, GLOO_CLOSED, GLOO_TIMEOUT, ending, timeouts, traceback


def attempts_of(log, others=()):
    files = {"job.log": log, **dict(others)}
    digests = [each for name, text in files.items() for each in digest_input(Input(name, content=text.encode()))]
    return build_attempts(digests, Layout())


def attempt_of(log, others=()):
    (attempt,) = attempts_of(log, others)
    return attempt


def steps(numbers, ranks=range(3)):
    return "".join(f"[rank{rank}]: step {number} loss 1.5\n" for number in numbers for rank in ranks)


def test_a_step_between_two_tracebacks_shows_one_process():
    first, second = traceback(1, "OSError: bad shard"), traceback(1, "KeyError: 3")
    attempt = attempt_of(steps([1]) + first + steps([2]) + second)
    assert (attempt.twins, attempt.ranks[1].error.exception) == (None, "KeyError")
    assert attempt_of(steps([1]) + first + steps([2], [0]) + second).twins.rank == 1


def test_tracebacks_after_the_finish_show_no_second_job():
    noise = traceback(1, "OSError: busy") + traceback(1, "KeyError: 3")
    assert attempt_of(steps([1]) + "Training complete\n" + noise).twins is None


def functions(frames):
    return [frame.function for frame in frames]


@pytest.mark.parametrize(
    "error",
    ["KeyError: 3", "AssertionError", "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."],
)
def test_a_prefix_without_a_space_keeps_a_traceback_whole(error):
    log = traceback(1, error, (20, "train")).replace("]: ", "]:") + ending([-15, 1])
    process = attempt_of(log).ranks[1]
    assert (process.state, functions(process.error.frames)) == (State.RAISED, ["<module>", "train"])


def test_a_prefix_without_a_space_keeps_a_waiters_frames():
    log = traceback(1, GLOO_CLOSED, (20, "train")).replace("]: ", "]:") + ending([-9, 1])
    assert functions(attempt_of(log).ranks[1].wait.frames) == ["<module>", "train"]


MAIN, WRAPPER = (
    ("/work/train.py", 90, "<module>"),
    ("/venv/site-packages/torch/distributed/c10d_logger.py", 83, "wrapper"),
)
HANDLING = "\nDuring handling of the above exception, another exception occurred:\n\n"


def printed(rank, error, *frames):
    """Each frame is a file, a line, a function and perhaps its source."""
    text = "Traceback (most recent call last):\n"
    for file, line, function, *source in frames:
        text += f'  File "{file}", line {line}, in {function}\n    {"".join(source) or "do_it()"}\n'
    return textwrap.indent(f"{text}{error}\n", f"[rank{rank}]: ")


def chain(rank, *tracebacks):
    return textwrap.indent(HANDLING, f"[rank{rank}]: ").join(printed(rank, *each) for each in tracebacks)


def at(line, function, *source):
    return "/work/train.py", line, function, *source


def lines_of(frames):
    return [frame.line for frame in frames]


def test_a_waiters_path_takes_its_callers_from_the_end_of_the_chain():
    log = chain(
        1,
        (GLOO_CLOSED, at(31, "sync"), WRAPPER, *ALL_REDUCE),
        ("RuntimeError: sync failed", at(20, "train"), at(33, "sync"), at(5, "report")),
        ("ValueError: closed file", MAIN, at(24, "train"), at(8, "close")),
    )
    process = attempt_of(log).ranks[1]
    assert (process.state, lines_of(process.wait.frames)) == (State.WAITING, [90, 20, 31, 83, 2500])


def test_a_decorator_that_is_on_the_path_twice_joins_where_it_caught():
    log = chain(
        1,
        (GLOO_CLOSED, WRAPPER, *ALL_REDUCE),
        (GLOO_CLOSED, MAIN, at(20, "train"), (WRAPPER[0], 85, "wrapper"), at(7, "flush"), WRAPPER, *BARRIER),
    )
    assert lines_of(attempt_of(log).ranks[1].wait.frames) == [90, 20, 83, 2500]


def test_tracebacks_that_share_no_frame_are_not_joined():
    log = chain(1, (GLOO_CLOSED, at(31, "sync"), *ALL_REDUCE), ("RuntimeError: sync failed", MAIN, at(20, "train")))
    assert lines_of(attempt_of(log).ranks[1].wait.frames) == [31, 2500]


def test_an_error_that_a_handler_rewords_keeps_the_place_where_it_arose():
    reworded = ("RuntimeError: bad batch", MAIN, at(23, "train", "raise RuntimeError('bad batch')"))
    error = attempt_of(chain(1, ("KeyError: 3", at(20, "train"), at(7, "load")), reworded)).ranks[1].error
    assert (error.exception, lines_of(error.frames)) == ("RuntimeError", [90, 20, 7])


def test_a_wait_that_is_logged_and_raised_again_has_the_longer_path():
    inner = at(31, "sync"), *ALL_REDUCE
    log = printed(1, GLOO_CLOSED, *inner) + printed(1, GLOO_CLOSED, MAIN, at(20, "train"), *inner)
    assert lines_of(attempt_of(log).ranks[1].wait.frames) == [90, 20, 31, 2500]


CONNECTOR = "/venv/site-packages/lightning/pytorch/trainer/connectors/signal_connector.py"
LIGHTNING = (CONNECTOR, 36, "__call__"), (CONNECTOR, 118, "_sigterm_notifier_fn"), WRAPPER, (C10D, 3151, "broadcast")
LOADING = MAIN, at(20, "train"), at(7, "__getitem__", "time.sleep(1)")


@pytest.mark.parametrize(
    ("error", "handler"),
    [
        (GLOO_CLOSED, LIGHTNING),
        ("RuntimeError: stopped", [at(3, "on_sigterm")]),
        ("OSError: [Errno 28] No space left on device", [at(3, "signal_handler"), at(50, "save")]),
    ],
)
def test_a_traceback_through_a_signal_handler_is_a_sample(error, handler):
    process = attempt_of(printed(1, error, *LOADING, *handler)).ranks[1]
    assert (process.state, lines_of(process.sample.frames)) == (State.BUSY, [90, 20, 7])
    assert (process.error, process.faults, process.echoes) == (None, [], [])


def test_what_fails_while_a_handlers_error_unwinds_is_no_wait():
    log = chain(1, (GLOO_CLOSED, *LOADING[1:], *LIGHTNING), (GLOO_CLOSED, MAIN, at(26, "train"), *BARRIER))
    process = attempt_of(log).ranks[1]
    assert (process.state, lines_of(process.sample.frames)) == (State.BUSY, [90, 20, 7])


def test_a_signal_that_finds_a_rank_in_a_collective_leaves_it_waiting_there():
    wait = attempt_of(printed(1, GLOO_CLOSED, MAIN, *ALL_REDUCE, *LIGHTNING)).ranks[1].wait
    assert (wait.op, lines_of(wait.frames)) == ("ALLREDUCE", [90, 2500])


@pytest.mark.parametrize(
    "frames",
    [
        [at(20, "train", "x = handle_signal(wave)"), at(3, "handle_signal")],
        [at(20, "train"), at(3, "load_signal")],
        [at(20, "train"), at(3, "register_sigterm_handler")],
    ],
)
def test_a_function_that_the_program_called_is_no_handler(frames):
    assert attempt_of(printed(1, "ValueError: no", MAIN, *frames)).ranks[1].state is State.RAISED


def test_mp_spawn_shows_how_many_children_still_lived():
    head = "W0304 10:41:02.100000 900 torch/multiprocessing/spawn.py:165]"
    log = "".join(f"{head} Terminating process {pid} via signal SIGTERM\n" for pid in (1001, 1002, 1003))
    log += f"{head} Unable to shutdown process 1002 via SIGTERM , forcefully exiting via SIGKILL\n"
    log += "-- Process 0 terminated with the following error:\n" + traceback(None, GLOO_CLOSED, inner=BARRIER)
    attempt = attempt_of(log)
    assert (attempt.terminated, attempt.world_size, attempt.world_size_known) == (3, 4, False)


def test_torchrun_does_too():
    assert attempt_of(ending([-15, 1, -15]) + ending([1, -15], "gpu08", 3)).terminated == 3


@pytest.mark.parametrize(
    "report",
    [
        printed(2, GLOO_TIMEOUT, MAIN, *BARRIER),
        printed(2, "KeyboardInterrupt", MAIN, (C10D, 4200, "monitored_barrier")),
    ],
)
def test_a_wait_in_gloo_is_not_in_nccls_group(report):
    attempt = attempt_of(timeouts([0, 1]) + report)
    waits = [attempt.ranks[rank].wait for rank in range(3)]
    assert [(wait.backend, wait.group) for wait in waits] == [("nccl", "0"), ("nccl", "0"), ("gloo", None)]
    assert [process.rank for process in attempt.groups["0"].waiters] == [0, 1]


def test_a_job_on_gloo_alone_has_its_default_group():
    wait = attempt_of(printed(2, GLOO_TIMEOUT, MAIN, *BARRIER)).ranks[2].wait
    assert (wait.backend, wait.group) == ("gloo", "0")


def test_a_stack_in_gloo_is_not_that_of_a_call_in_nccl():
    assert attempt_of(timeouts([0]) + printed(0, GLOO_CLOSED, MAIN, *ALL_REDUCE)).ranks[0].wait.frames == ()


def caught_timeout(rank):
    return printed(rank, GLOO_TIMEOUT, at(40, "sync_metrics"), *ALL_REDUCE)


def states(attempt):
    return [process.state.value for _, process in sorted(attempt.ranks.items())]


@pytest.mark.parametrize("printing", [range(3), [0]])
@pytest.mark.parametrize("report", [caught_timeout, lambda rank: f"[rank{rank}]: no metrics: {GLOO_TIMEOUT}\n"])
def test_a_timeout_that_steps_follow_is_no_wait(report, printing):
    log = steps([1], printing) + "".join(map(report, range(3))) + steps([2, 3], printing)
    assert states(attempt_of(log)) == ["unseen"] * 3


@pytest.mark.parametrize("printing", [range(3), [0]])
def test_the_wait_is_the_first_that_was_not_outlived(printing):
    log = steps([1], printing) + "".join(map(caught_timeout, range(3))) + steps([2, 3], printing)
    log += "".join(printed(rank, GLOO_TIMEOUT, MAIN, *BARRIER) for rank in (0, 1)) + ending([1, 1, -15])
    attempt = attempt_of(log)
    assert [[wait.op for wait in attempt.ranks[rank].waits] for rank in range(3)] == [["BARRIER"], ["BARRIER"], []]


@pytest.mark.parametrize(("before", "after"), [("", ""), (steps([1], [0]), ending([1, -15]))])
def test_steps_that_a_waiter_flushes_leave_it_waiting(before, after):
    assert attempt_of(before + caught_timeout(0) + steps([2, 3], [0]) + after).ranks[0].state is State.WAITING


def test_what_a_rank_raises_after_its_timeout_is_not_its_state():
    later = printed(0, "ValueError: no metrics", MAIN, at(60, "report"))
    process = attempt_of(steps([1]) + caught_timeout(0) + later + ending([1, -15, -15])).ranks[0]
    assert (process.state, process.wait.op) == (State.WAITING, "ALLREDUCE")
    assert attempt_of(steps([1]) + caught_timeout(0) + steps([2]) + later).ranks[0].state is State.RAISED


BANNER = "Setting OMP_NUM_THREADS environment variable for each process to be 1 in default\n"


def ending_without(local_rank, codes, **details):
    """The launcher neither signals nor lists this worker."""
    entry = rf"\[1\]:\n.*\n.*local_rank: {local_rank}\)\n.*\n"
    return re.sub(entry, "", ending([7 if at == local_rank else code for at, code in enumerate(codes)], **details))


def lost(*ranks):
    return "".join(printed(rank, GLOO_CLOSED, MAIN, *BARRIER) for rank in ranks)


def test_a_worker_that_torchrun_neither_signals_nor_lists_had_left():
    attempt = attempt_of(steps([1], [0]) + lost(0) + ending_without(1, [1, 0, -15]))
    assert (attempt.ranks[1].state, attempt.ranks[1].left.launcher) == (State.EXITED, "torchrun")


def test_a_summary_that_would_list_the_signalled_needs_no_warning():
    summary = re.sub(r"(exitcode  :.*)", r"\1 ", ending_without(1, [1, 0, 1]))
    assert states(attempt_of(lost(0, 2) + summary)) == ["waiting", "exited", "waiting"]


def test_so_had_one_on_a_later_node():
    assert states(attempt_of(lost(4) + ending_without(1, [1, 0, -15], first_rank=4)))[1] == "exited"


def test_so_had_the_last_worker_if_it_spoke_beside_the_only_launcher():
    assert states(attempt_of(BANNER + steps([1]) + lost(0, 1) + ending([1, 1]))) == ["waiting", "waiting", "exited"]


@pytest.mark.parametrize(
    "log",
    [
        pytest.param(steps([1]) + lost(0, 2) + ending_without(1, [1, 0, 1]), id="warnings may be hidden"),
        pytest.param(BANNER * 2 + steps([1]) + lost(0, 1) + ending([1, 1]), id="two nodes share the file"),
        pytest.param(BANNER + steps([1], range(4)) + lost(0, 1) + ending([1, 1]), id="the ranks fill two nodes"),
        pytest.param(BANNER + lost(0) + ending_without(1, [1, 0, -15]).partition("Root")[0], id="the summary is cut"),
        pytest.param(BANNER + "\0" * 64 + "\n" + lost(0) + ending_without(1, [1, 0, -15]), id="the file has a gap"),
        pytest.param(BANNER + ending_without(1, [1, 0, -15]), id="the workers' output is elsewhere"),
        pytest.param(
            BANNER + steps([1]) + lost(0) + "Sending process 77 closing signal SIGTERM\n" + ending([1]),
            id="the signalled pid may be either rank's",
        ),
    ],
)
def test_no_worker_has_left_where_the_log_leaves_doubt(log):
    assert "exited" not in states(attempt_of(log))


WAITING = MAIN, at(20, "train"), *ALL_REDUCE


def snapshot(stacks, time="10:35:00", first_pid=1000):
    """`stacks` holds each rank's distinct stacks."""
    processes = [
        {"pid": first_pid + rank, "rank": rank, "local_rank": rank, "world_size": len(stacks), "samples": 8}
        | {"stacks": [[{"file": f[0], "line": f[1], "function": f[2], "source": ""} for f in each] for each in own]}
        for rank, own in enumerate(stacks)
    ]
    document = {"nccl_forensics_snapshot": 1, "host": "gpu07", "time": f"2026-03-04T{time}", "processes": processes}
    return {"a_snapshot.json": json.dumps(document)}


HUNG = snapshot([[WAITING], [LOADING], [WAITING]])
TIMED_OUT = timeouts([0, 2]) + ending([-6, -15, -6])


@pytest.mark.parametrize(
    "log",
    [
        TIMED_OUT,
        textwrap.indent(TIMED_OUT, "[pod/job-0/pytorch] "),
        "".join(printed(rank, GLOO_TIMEOUT, *WAITING) for rank in (0, 2)) + lost(1) + ending([1, 1, 1]),
        "".join(printed(rank, "KeyboardInterrupt", *WAITING) for rank in range(3)),
    ],
)
@pytest.mark.parametrize("log_is_read_first", [True, False])
def test_a_snapshot_and_the_finished_log_are_one_attempt(log, log_is_read_first):
    attempt = attempt_of(log, HUNG) if log_is_read_first else attempt_of("started\n", HUNG | {"train.log": log})
    assert (attempt.twins, attempt.unnamed, sorted(attempt.ranks)) == (None, [], [0, 1, 2])
    assert (lines_of(attempt.ranks[1].sample.frames), attempt.ranks[1].sample.moved) == ([90, 20, 7], False)
    assert [len(attempt.ranks[rank].waits) for rank in (0, 2)] == [1, 1]


def test_a_snapshot_of_the_job_in_good_health_is_set_aside_once_it_has_failed():
    healthy = snapshot([[WAITING, LOADING]] * 3, "10:20:00")
    assert states(attempt_of(TIMED_OUT, healthy)) == states(attempt_of(TIMED_OUT)) == ["waiting", "silent", "waiting"]
    assert attempt_of(steps([1]), healthy).ranks[1].sample.moved


def test_a_snapshot_joins_the_attempt_that_has_its_pids():
    again = timeouts([0, 2], time="11:40:00") + ending([-6, -15, -6], time="11:41:00").replace(" 100", " 200")
    attempts = attempts_of(TIMED_OUT + again, snapshot([[WAITING], [LOADING], [WAITING]], "10:50:00", 2000))
    assert [attempt.ranks[1].sample is not None for attempt in attempts] == [False, True]


@pytest.mark.parametrize(
    "frame", ["", '  File "/venv/torch/distributed/elastic/multiprocessing/errors/__init__.py", line 3, in wrapper\n']
)
def test_torchruns_own_error_alone_shows_that_a_worker_failed(frame):
    attempt = attempt_of(frame + "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: \n")
    assert [(exit.launcher, exit.exit_code) for exit in attempt.exits] == [("other", None)]
    assert [process.error for process in attempt.processes if process.error] == []


def test_a_summarys_root_cause_ended_first_though_it_is_printed_last():
    summary = ending([-15, 1, -15])
    attempt = attempt_of(summary[summary.index("[1]:") :])
    assert [(exit.rank, exit.exit_code) for exit in attempt.exits] == [(1, 1), (0, -15), (2, -15)]
