"""One call site, with different sizes or types."""

from ...timeline import Attempt
from ..findings import HIGH, LOW, MEDIUM, POSSIBLE, Finding, locate
from ..stall import Stall, at_boundary, in_training_step, is_sharded
from ..wording import at_number, call_in_words, place

CAUSE = "shape_mismatch"


def judge(attempt: Attempt, stall: Stall) -> Finding | None:
    odd, rest = stall.odd_call, stall.rest_call
    if stall.pattern != "elsewhere" or not odd or not rest:
        return None
    location = locate(rest.site.user_frames)
    if stall.odd[0].echo("size_differs") and odd.op is None:
        summary = f"{stall.subject} passed a tensor of another size to {call_in_words(rest)}{place(rest)}"
        against = ["an abort on size also follows when ranks are in different calls"]
        weight = LOW if in_training_step(rest) else LOW + 0.5
        return stall.finding(CAUSE, weight + 0.2, summary, against=against, location=location)
    if odd.op != rest.op or odd.op is None or odd.is_barrier or rest.is_barrier:
        return None
    if odd.frames and rest.frames and odd.site.key != rest.site.key:
        return None
    if odd.shape == rest.shape and odd.dtype != rest.dtype and odd.shape is not None:
        summary = (
            f"{stall.subject} passed {odd.dtype} to {call_in_words(rest)}{place(rest)}, "
            f"where the others pass {rest.dtype}"
        )
    else:
        summary = f"{stall.subject} passed a tensor of another size:{at_number(odd)} {stall.contrast()}"
    if at_boundary(odd) != at_boundary(rest) and not (odd.frames and rest.frames):
        return None  # one element against millions is a barrier that met a gradient bucket
    if is_sharded(odd) or (in_training_step(odd) and odd.op == "ALLREDUCE"):
        return stall.finding(CAUSE, POSSIBLE + 0.3, summary, against=["shards and buckets do not vary with the batch"])
    if odd.frames and rest.frames:
        weight = HIGH
    elif len(odd.shape or ()) == len(rest.shape or ()) > 1 or odd.numel == rest.numel:
        weight = MEDIUM + 0.2
    else:
        weight = LOW + 0.4
    return stall.finding(CAUSE, weight, summary, location=location)
