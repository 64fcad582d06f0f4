"""Collectives in a loop that ranks run a different number of times."""

import ast
import re

from ..library.collectives import ALLREDUCE
from ..model import JOINED_EVALUATION, UNEVEN_LOOP, Hazard, Place, Reach, Variance
from ..syntax import Loop, calls_in, last_name, sounds_like_evaluation, span, statements_in
from .branches import surest_first

_TRAINS = re.compile("train|backward")


def in_loop(
    loop: ast.stmt | ast.expr, place: Place, count: Variance, inside: list[Reach], is_joined: bool
) -> list[Hazard]:
    """Join stands in for a model's passes. Without gradients, DDP broadcasts its buffers only in the first."""
    kept = [each for each in inside if not (is_joined and each.is_model_pass)]
    reaches = surest_first(
        [each._replace(sure=False) if each.role in ("buffers", "parameters") else each for each in kept]
    )
    if not reaches:
        return []
    first = reaches[0]
    message = f"ranks may run this loop a different number of times, and {first.in_words()} in it needs every rank"
    sure = count.sure and first.sure and not first.in_subgroup
    return [Hazard(UNEVEN_LOOP, message, place, place.line, reaches, sure, None, False, count, span(loop))]


def in_a_trainers_loop(place: Place, count: Variance) -> list[Hazard]:
    message = "the trainer runs a collective for each batch, and ranks may get different numbers of batches"
    step = Reach(ALLREDUCE, "the trainer's backward()", (place,), range(0), True, role="backward")
    origin = count.path[0]
    line = origin.line if origin.file == place.file else place.line
    return [Hazard(UNEVEN_LOOP, message, place, line, (step,), count.sure, variance=count)]


def under_join(
    block: ast.With | ast.AsyncWith, place: Place, reaches: list[Reach], without_gradients: bool
) -> list[Hazard]:
    called = [last_name(call) for call in calls_in(block.body)]
    if any(reach.role == "backward" for reach in reaches) or any(map(_TRAINS.search, called)):
        return []
    evaluates = any(map(sounds_like_evaluation, called))
    runs_batches = evaluates or any(isinstance(each, Loop) for each in statements_in(block.body))
    if not runs_batches or not (
        evaluates or without_gradients or sounds_like_evaluation(place.function) or "no_grad" in called
    ):
        return []
    message = "under Join, a rank that runs out mirrors a backward pass, which evaluation never runs"
    return [Hazard(JOINED_EVALUATION, message, place, place.line, tuple(reaches), True, None, True)]
