"""Collectives that a rank skips when it catches an exception and carries on."""

import ast
import re
from typing import NamedTuple

from ..model import SWALLOWED, Hazard, Reach
from ..syntax import Function, calls_in, last_name, sounds_like_evaluation, statements_in
from .branches import Guard, surest_first

_IS_A_TEST = re.compile(r"import (?:pytest|unittest)")
"""A test catches an error in order to fail on it."""


class Caught(NamedTuple):
    guard: Guard
    block: ast.Try | ast.With
    reaches: list[Reach]
    made_anyway: list[Reach]
    """By the handler."""
    ending: str | None
    contexts: frozenset[str]


def in_handler(caught: Caught, later: list[Reach], function: Function | ast.Lambda | None) -> list[Hazard]:
    guard, handler = caught.guard, caught.guard.node
    assert isinstance(handler, ast.ExceptHandler)
    anyway = {reach.op for reach in caught.made_anyway}
    reaches = surest_first(
        [_in_a_try(each) for each in caught.reaches if each.op not in anyway and each.role != "parameters"]
    )
    if not reaches:
        return []
    first, in_evaluation = reaches[0], _is_evaluation(caught, reaches[0])
    without_gradients = "no_grad" in caught.contexts and all(each.role != "backward" for each in caught.reaches)
    goes_on = in_evaluation or (("loop" in caught.contexts or bool(later)) and caught.ending not in ("return", "exit"))
    is_certain = first.sure and not first.in_subgroup and None not in anyway and not guard.file.mentions(_IS_A_TEST)
    sure = (
        is_certain and goes_on and (in_evaluation or _has_work(caught, first)) and not _raises_later(handler, function)
    )
    message = f"a rank that raises here skips {first.in_words()} and carries on (handler at line {handler.lineno})"
    return [
        Hazard(
            SWALLOWED,
            message,
            first.chain[0],
            handler.lineno,
            reaches,
            sure,
            None,
            in_evaluation or without_gradients,
            guard.variance,
        )
    ]


def _in_a_try(reach: Reach) -> Reach:
    """Buffers are broadcast before the model runs, and so before it can raise."""
    return reach._replace(sure=False) if reach.role == "buffers" else reach


def _is_evaluation(caught: Caught, first: Reach) -> bool:
    before = [last_name(call) for call in calls_in(caught.block.body) if call.lineno <= first.chain[0].line]
    return any(map(sounds_like_evaluation, [*(place.function for place in first.chain), first.name, *before]))


def _has_work(caught: Caught, first: Reach) -> bool:
    """A handler around the collective alone is there for the collective's own failure."""
    return (
        len(first.chain) > 1
        or first.role == "backward"
        or any(call.lineno < first.span.start for call in calls_in(caught.block.body))
    )


def _raises_later(handler: ast.ExceptHandler, function: Function | ast.Lambda | None) -> bool:
    """It keeps the error, to raise it once it has told the others."""
    keeps = any(
        isinstance(each, ast.Assign) and isinstance(each.value, ast.Name | ast.Constant | ast.Call)
        for each in statements_in(handler.body)
    )
    following = statements_in(function.body) if isinstance(function, Function) else ()
    return keeps and any(isinstance(each, ast.Raise) and each.lineno > (handler.end_lineno or 0) for each in following)
