"""A progress bar ends no line, so whatever is printed next joins it."""

import pytest

from nccl_forensics.events import Progress, Stack
from nccl_forensics.parsing import digest_input
from nccl_forensics.reading import Input
from tests.lines import timeout, traceback

BAR = "\rtrain:  30%|███       | 30/100 [00:41<01:36,  1.37s/it]"


def events_of(log, kind):
    (digest,) = digest_input(Input("job.log", content=log.encode()))
    return digest.events.only(kind)


@pytest.mark.parametrize("label", ["", "3: "])
@pytest.mark.parametrize("rank", [None, 3])
@pytest.mark.parametrize("glued", range(6))
def test_a_bar_before_any_line_of_a_traceback_leaves_it_whole(glued, rank, label):
    lines = traceback(rank, "queue.Empty: no batch", (20, "train")).splitlines(keepends=True)
    log = "".join(label + BAR * (index == glued) + line for index, line in enumerate(lines))
    (stack,) = events_of(log, Stack)
    assert (stack.exception, [(frame.line, frame.source) for frame in stack.frames]) == (
        "queue.Empty",
        [(90, "do_it()"), (20, "do_it()")],
    )


def test_output_after_a_bar_is_read_by_itself():
    events = events_of(f"{BAR}rank=2 saving checkpoint\n", Progress)
    assert [(each.step, each.activity, each.speaker.rank) for each in events] == [(30, None, None), (None, "saving", 2)]


def test_a_bars_own_postfix_stays_with_it():
    (event,) = events_of(f"{BAR} epoch 4\n", Progress)
    assert (event.step, event.epoch) == (30, 4)


def test_of_two_bars_before_a_message_both_are_read():
    log = BAR + "  50%|█████     | 4/8 [09:00<09:00, 135.0s/it]" + timeout(1)
    assert [(each.step, each.elapsed_s) for each in events_of(log, Progress)] == [(30, 41), (4, 540)]


def test_a_bar_that_is_drawn_again_unchanged_is_no_new_progress():
    later = BAR.replace("00:41", "00:59")
    log = f"{BAR}a warning\n{BAR}another\n{later}a third\n"
    assert [each.origin.line for each in events_of(log, Progress)] == [1, 3]


@pytest.mark.parametrize("bar", ["240it [05:55,  1.47s/it]", "|          | 240/? [00:04<00:00, 52.23it/s]"])
def test_the_bar_of_a_stream_is_read_before_a_timeout(bar):
    (event,) = events_of(f"\rEpoch 10: {bar}{timeout(0)}", Progress)
    assert (event.epoch, event.step) == (10, 240)
