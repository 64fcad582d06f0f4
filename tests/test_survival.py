"""An error that its rank outlived is not the failure, and neither is noise after the job's finish."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nccl_forensics import analyze_text
from tests.lines import BACKWARD, GLOO_CLOSED, dump_signal, ending, nccl, timeouts, traceback

OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
LOADER_KILLED = "RuntimeError: DataLoader worker (pid 77) is killed by signal: Killed."
FINISH = "Training complete\n"
EXAMPLES = settings(max_examples=150, derandomize=True, database=None, deadline=None)
WRAPPERS = st.sampled_from(["[rank{}]: ", "[rank{}]:", "[default{}]:"])
ERRORS = st.sampled_from(["OSError: truncated file", "KeyError: 'label'", OUT_OF_MEMORY, LOADER_KILLED])


def wrapped(prefix, text):
    return "".join(prefix + line for line in text.splitlines(keepends=True))


def steps(numbers, ranks=range(4), wrapper="[rank{}]: "):
    return "".join(f"{wrapper.format(rank)}step {number} loss 1.5\n" for number in numbers for rank in ranks)


def printed(error, whole_stack=True):
    header, *body = traceback(None, error, (20, "load")).splitlines(keepends=True)
    return "".join([header, *body[0 if whole_stack else 2 :]])


def lost_peer(*ranks):
    return "".join(traceback(rank, GLOO_CLOSED, (20, "train"), inner=BACKWARD) for rank in ranks)


def answer(log):
    verdict = analyze_text(log).verdict
    return verdict.cause, verdict.culprit_ranks, verdict.confidence


# What then becomes of a job of four ranks. Rank 1 is never at fault.
SEQUELS = [
    "",
    FINISH,
    timeouts([0, 1, 2]) + dump_signal(3, 39, 39),
    timeouts(range(4)) + ending([-6] * 4),
    traceback(2, "ValueError: no", (30, "train")) + ending([-15, -15, 1, -15]),
    lost_peer(0, 1, 3) + ending([1, 1, -11, 1]),
]


@EXAMPLES
@given(WRAPPERS, ERRORS, st.booleans(), st.integers(0, 3), st.integers(1, 4), st.booleans(), st.sampled_from(SEQUELS))
def test_a_traceback_that_its_rank_outlived_changes_no_verdict(wrapper, error, whole, before, after, alone, sequel):
    first = steps(range(100 - before, 101), wrapper=wrapper)
    later = steps(range(101, 101 + after), [1] if alone else range(4), wrapper) + sequel
    caught = wrapped(wrapper.format(1), printed(error, whole))
    assert answer(first + caught + later) == answer(first + later)


@EXAMPLES
@given(ERRORS, st.integers(1, 60), st.data())
def test_no_cut_after_the_next_step_convicts_the_rank(error, count, data):
    start = steps([1]) + wrapped("[rank1]: ", printed(error)) + steps([2], [1])
    rest = steps(range(3, 3 + count))
    cause, culprits, _ = answer(start + rest[: data.draw(st.integers(0, len(rest)))])
    assert (cause, culprits) == ("no_failure", [])


@EXAMPLES
@given(st.integers(1, 60), st.sampled_from([ending([-15, 1, -15, -15]), lost_peer(0, 2, 3)]))
def test_steps_that_a_dying_rank_flushes_do_not_acquit_it(count, sequel):
    flushed = steps(range(2, 2 + count), [1])
    assert answer(steps([1]) + traceback(1, "KeyError: 3") + flushed + sequel) == ("rank_exception", [1], "high")


@pytest.mark.parametrize("line", ["step 1 loss 1.5", "saving a checkpoint at step 2"])
def test_a_step_that_is_no_new_one_does_not_acquit_it(line):
    assert answer(steps([1]) + traceback(1, "KeyError: 3") + f"[rank1]: {line}\n") == ("rank_exception", [1], "high")


def test_a_rank_that_caught_one_error_dies_of_another():
    caught = wrapped("[rank1]: ", printed(OUT_OF_MEMORY, whole_stack=False))
    log = steps([1]) + caught + steps([2]) + traceback(1, "KeyError: 3") + ending([-15, 1])
    assert answer(log) == ("rank_exception", [1], "high")


def test_ranks_that_are_stopped_on_their_way_out_still_failed_alike():
    log = steps([1]) + "".join(traceback(rank, "KeyError: 3") + steps([2], [rank]) for rank in (1, 2))
    assert answer(log + ending([-15, 1, -15, -15])) == ("rank_exception", [], "high")


def test_a_process_without_a_rank_outlives_an_error_too():
    log = wrapped("(Runner pid=41) ", steps([5], [0], "") + printed(LOADER_KILLED) + steps([6], [0], ""))
    assert answer(log) == ("no_failure", [], "low")


NOISE = [
    traceback(1, LOADER_KILLED),
    traceback(None, "BrokenPipeError: [Errno 32] Broken pipe"),
    traceback(2, "OSError: Directory not empty", inner=[("/usr/lib/python3.11/weakref.py", 666, "_exitfunc")]),
    nccl(1, "socketStartConnect: connect to 10.0.0.8<4011> failed : Software caused connection abort", level="WARN"),
]


@EXAMPLES
@given(st.lists(st.sampled_from(NOISE), min_size=1, max_size=3, unique=True))
def test_noise_after_the_finish_is_no_failure(noise):
    assert answer(steps(range(1, 4)) + FINISH + "".join(noise)) == ("no_failure", [], "high")


def test_an_error_in_the_last_save_is_a_failure():
    log = steps(range(1, 4)) + FINISH + traceback(0, "OSError: No space left on device", (70, "save"))
    assert answer(log) == ("rank_exception", [0], "high")


def test_the_same_noise_before_the_finish_is_a_failure():
    assert answer(steps(range(1, 4)) + traceback(1, LOADER_KILLED)) == ("process_crash", [1], "medium")
