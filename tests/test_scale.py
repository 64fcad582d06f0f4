"""Large jobs: the work grows in step with the ranks, and long lists of ranks are read whole."""

import sys

import pytest

from nccl_forensics import analyze_text
from tests.lines import (
    BARRIER,
    GLOO_CLOSED,
    GLOO_TIMEOUT,
    dump_signal,
    ending,
    timeout,
    traceback,
)

NCCL_ERROR = "torch.distributed.DistBackendError: NCCL error in: /src/ProcessGroupNCCL.cpp:1970, unhandled system error"
XID = "Mar  4 10:29:00 gpu{} kernel: NVRM: Xid (PCI:0000:1b:00): 79, pid=1, GPU has fallen off the bus.\n"


def raised(rank, error="KeyError: 3", inner=()):
    return traceback(rank, error, (5, "train"), inner=inner)


WHAT_A_RANK_PRINTS = {
    "a timeout": timeout,
    "an error or a timeout, and a step": lambda r: (raised(r) if r % 2 else timeout(r)) + f"[rank{r}] step 5 loss 1\n",
    "an error without its rank": lambda rank: raised(None),
    "an NCCL error": lambda rank: raised(rank, NCCL_ERROR),
    "a Gloo error": lambda rank: raised(rank, GLOO_TIMEOUT if rank % 2 else GLOO_CLOSED, BARRIER),
    "a timeout, and its node an Xid": lambda rank: timeout(rank) + XID.format(rank // 8) * (rank % 8 == 0),
    "a timeout or the dump signal": lambda rank: timeout(rank) if rank % 2 else dump_signal(rank, 39, 39),
    "a timeout in a group of two": lambda rank: timeout(rank, group=f"{1 + rank // 2}(tp)", number=rank % 2),
}


def calls_made(log):
    count = 0

    def note(frame, event, argument):
        nonlocal count
        count += 1

    analyze_text(log)  # so that no shape is new
    sys.setprofile(note)
    try:
        str(analyze_text(log))
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize("kind", WHAT_A_RANK_PRINTS)
def test_twice_the_ranks_take_twice_the_work(kind):
    def log(world):
        return "".join(
            "".join(map(WHAT_A_RANK_PRINTS[kind], range(first, first + 8))) + ending([1] * 8, f"gpu{first // 8}", first)
            for first in range(0, world, 8)
        )

    assert calls_made(log(384)) < 2.2 * calls_made(log(192))


@pytest.mark.parametrize("count", [2, 100, *range(166, 174), 30_000])
def test_a_monitored_barrier_may_list_any_number_of_ranks(count):
    absent = list(range(1000, 1000 + count))
    error = f"RuntimeError: [Rank 0]: Ranks {', '.join(map(str, absent))} failed to pass monitoredBarrier in 500 ms"
    verdict = analyze_text(raised(0, error)).verdict
    assert absent in (verdict.culprit_ranks, verdict.suspect_ranks)


def test_ranks_at_hundreds_of_numbers_give_no_culprit():
    verdict = analyze_text("".join(timeout(rank, seq=40 + rank) for rank in range(800))).verdict
    assert (verdict.cause, verdict.culprit_ranks) == ("undetermined", [])
