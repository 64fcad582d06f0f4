"""Collectives that a rank skips when it catches an exception and carries on."""

import ast
from collections.abc import Iterator

from . import corrections
from .collectives import Collectives
from .context import Context
from .model import SWALLOWED, Hazard
from .scopes import Scope
from .syntax import calls_in, is_fatal, jump_of, last_name, sounds_like_evaluation, statements_in

_NOT_A_LOCAL_FAULT = {
    "ImportError", "ModuleNotFoundError", "KeyboardInterrupt", "SystemExit", "NotImplementedError", "AttributeError",
    "TypeError", "NameError", "DistBackendError", "DistError", "StopIteration",
}  # fmt: skip
"""Exceptions that end an iteration, or that come from the installation, the program or the job as a whole."""


def swallowed(context: Context, scope: Scope, collectives: Collectives) -> Iterator[Hazard]:
    block = context.statement
    if isinstance(block, ast.With) and last_name(call := block.items[0].context_expr) == "suppress":
        caught = ast.Tuple(call.args if isinstance(call, ast.Call) else [])
        handlers = [ast.copy_location(ast.ExceptHandler(caught, None, []), block)]
    elif isinstance(block, ast.Try):
        handlers = block.handlers
    else:
        return
    handler = next((each for each in handlers if _carries_on(each, scope, collectives)), None)
    if not handler:
        return
    reaches = collectives.within([*block.body, *getattr(block, "orelse", ())], scope)
    made_anyway = {reach.op for reach in collectives.within(handler.body, scope)}
    reaches = sorted((reach for reach in reaches if reach.op not in made_anyway), key=lambda reach: not reach.sure)
    if not reaches:
        return
    first, calls = reaches[0], list(calls_in(block.body))
    names = [scope.name, *(place.function for place in first.chain), first.name]
    names += [last_name(call) for call in calls if call.lineno <= first.chain[0].line]
    in_evaluation = any(map(sounds_like_evaluation, names))
    # A handler around the collective alone is there for the collective's own failure.
    has_work = in_evaluation or len(first.chain) > 1 or any(call.lineno < first.span.start for call in calls)
    following = context.skipped_by(None)
    goes_on = in_evaluation or bool(context.loop) or bool(collectives.within(following, scope))
    inner = list(statements_in(handler.body))
    raises_later = any(isinstance(each, ast.Raise) for each in statements_in(following))
    keeps_error = raises_later and any(isinstance(each, ast.Assign) for each in inner)
    may_raise = any(map(is_fatal, inner)) and not any(isinstance(each, ast.Continue) for each in inner)
    gives_up = isinstance(jump_of(handler.body), ast.Return) and not in_evaluation
    sure = first.sure and has_work and goes_on and not (keeps_error or may_raise or None in made_anyway or gives_up)
    message = f"a rank that raises here skips {first.in_words()} and carries on (handler at line {handler.lineno})"
    corrected = corrections.raising(handler, scope.file) if handler.body else None
    yield Hazard(
        SWALLOWED, message, first.chain[0], handler.lineno, tuple(reaches), sure, None, in_evaluation, corrected
    )


def _carries_on(handler: ast.ExceptHandler, scope: Scope, collectives: Collectives) -> bool:
    kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    if all(kind and last_name(kind) in _NOT_A_LOCAL_FAULT for kind in kinds) or any(map(is_fatal, handler.body)):
        return False
    asserts = any(isinstance(each, ast.Assert) for each in statements_in(handler.body))
    if asserts or any(last_name(call).startswith("assert") for call in calls_in(handler.body)):
        return False  # a test that expects the error
    helpers = (collectives.index.callee(call.func, scope) for call in calls_in(handler.body))
    return not any(helper and any(map(is_fatal, helper.node.body)) for helper in helpers)
