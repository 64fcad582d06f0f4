"""What the timeline makes of each process, whatever the diagnosis then concludes."""

import pytest

from nccl_forensics.parsing import digest_input
from nccl_forensics.reading import Input
from nccl_forensics.timeline import Layout, State, build_attempts
from tests.lines import GLOO_CLOSED, ending, traceback


def attempt_of(log, others=()):
    files = {"job.log": log, **dict(others)}
    digests = [each for name, text in files.items() for each in digest_input(Input(name, content=text.encode()))]
    (attempt,) = build_attempts(digests, Layout())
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
