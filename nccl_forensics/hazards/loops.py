"""Collectives in a loop that ranks may run a different number of times."""

import ast
import re
from collections.abc import Iterator

from . import corrections, library
from .collectives import Collectives
from .conditions import reads_rank, sides
from .context import Context
from .model import JOINED_EVALUATION, LOCAL_EXIT, UNEVEN_LOOP, Hazard
from .scopes import Scope
from .syntax import (
    Loop,
    calls_in,
    dotted,
    is_constant,
    jump_of,
    keyword_value,
    last_name,
    sounds_like_evaluation,
    statements_in,
)

_OWN_TO_A_RANK = {"isnan", "isinf", "isfinite", "time", "monotonic", "perf_counter"}
_BATCHES = re.compile(r"(?i)loader|batches|dataset|shard|\bdl\b|_dl\b")
_TRAINS = re.compile("train|backward")
_MAX_ORIGINS = 40


def local_exit(context: Context, scope: Scope, collectives: Collectives) -> Iterator[Hazard]:
    branch = context.statement
    if not isinstance(branch, ast.If) or not (jump := jump_of(branch.body)) or not (loop := context.loop):
        return
    reaches = collectives.within([*branch.orelse, *context.skipped_by(jump)], scope)
    if not reaches or collectives.within(branch.body, scope) or _is_joined(context):
        return
    if sides(branch.test, scope, collectives.index) is not None:
        return
    origins = _origins(branch.test, scope)
    names = {dotted(node) for node in origins} - {""}
    if not any(isinstance(node, ast.Call) for node in origins):
        return  # counters and settings are alike on all ranks
    for statement in statements_in(loop.body):
        if isinstance(statement, ast.Expr | ast.Assign) and statement.lineno < branch.lineno:
            explicit = [each for each in collectives.within([statement], scope) if not each.is_model_pass]
            shared = statement.targets if isinstance(statement, ast.Assign) else getattr(statement.value, "args", [])
            if explicit and names & {dotted(node) for each in shared for node in ast.walk(each)}:
                return  # the ranks agree on it first
    if collectives.within([ast.Expr(branch.test)], scope):
        return
    first = min(reaches, key=lambda reach: not reach.sure)
    own = any(
        isinstance(node, ast.Call) and last_name(node) in _OWN_TO_A_RANK for node in _origins(branch.test, scope, 1)
    )
    word = type(jump).__name__.lower()
    message = f"each rank decides this `{word}` alone, and then skips {first.in_words()} (line {first.chain[0].line})"
    corrected = corrections.agreed(branch, word)
    yield Hazard(
        LOCAL_EXIT, message, scope.place(jump), branch.lineno, tuple(reaches), own and first.sure, corrected=corrected
    )


def uneven_loop(context: Context, scope: Scope, collectives: Collectives) -> Iterator[Hazard]:
    loop = context.statement
    if not isinstance(loop, ast.For) or _is_joined(context):
        return
    origins = _origins(loop.iter, scope, 2)
    strided = any(_is_stride(node, scope, collectives) for node in origins)
    if not strided and not any(_BATCHES.search(last_name(node)) for node in ast.walk(loop.iter)):
        return
    if not (reaches := collectives.within(loop.body, scope)):
        return
    first = min(reaches, key=lambda reach: not reach.sure)
    # Code that pads, trims or checks the length has thought of this.
    evened = any(isinstance(node, ast.Slice) and node.upper for node in origins) or any(
        re.search(r"(?i)% *[\w.]*(?:world|num_proc)|\bpad|drop_last", scope.file.lines.get(number, ""))
        for number in range(max(1, loop.lineno - 30), loop.lineno)
    )
    message = f"ranks may run this loop a different number of times, and each pass needs all for {first.in_words()}"
    sure = strided and not evened and first.sure and not first.in_subgroup
    corrected = corrections.shortest(loop)
    yield Hazard(UNEVEN_LOOP, message, scope.place(loop), loop.lineno, tuple(reaches), sure, corrected=corrected)


def joined_evaluation(context: Context, scope: Scope, collectives: Collectives) -> Iterator[Hazard]:
    block = context.statement
    if not isinstance(block, ast.With) or not _joins(block):
        return
    calls = list(calls_in(block.body))
    reaches = collectives.within(block.body, scope)
    if any("backward" in reach.name for reach in reaches) or any(_TRAINS.search(last_name(call)) for call in calls):
        return
    runs_batches = any(isinstance(each, Loop) for each in statements_in(block.body))
    if not runs_batches and not any(sounds_like_evaluation(last_name(call)) for call in calls):
        return
    outer = [each.statement for each in context.enclosing() if isinstance(each.statement, ast.With)]
    names = [scope.name, *map(last_name, calls), *map(last_name, getattr(scope.node, "decorator_list", ()))]
    names += [last_name(item.context_expr) for each in (block, *outer) for item in each.items]
    if any(sounds_like_evaluation(name) or name in ("no_grad", "inference_mode") for name in names):
        message = "under Join, a rank that runs out mirrors a backward pass, which evaluation never runs"
        place, corrected = scope.place(block), corrections.WITHOUT_JOIN
        yield Hazard(JOINED_EVALUATION, message, place, block.lineno, tuple(reaches), True, None, True, corrected)


def _joins(block: ast.With) -> bool:
    calls = [item.context_expr for item in block.items if isinstance(item.context_expr, ast.Call)]
    return any(
        (last_name(call) in library.JOINS or (last_name(call) == "join" and not call.args))
        and not is_constant(keyword_value(call, "enable"), False)
        for call in calls
    )


def _is_joined(context: Context) -> bool:
    return any(isinstance(each.statement, ast.With) and _joins(each.statement) for each in context.enclosing())


def _origins(expression: ast.expr, scope: Scope, hops: int = 3) -> list[ast.AST]:
    """The parts of an expression, and of what this function assigns to its variables."""
    found = latest = list(ast.walk(expression))
    for _ in range(hops):
        names = sorted({node.id for node in latest if isinstance(node, ast.Name)})
        values = [value for name in names for value in scope.values.get(name, ())][:_MAX_ORIGINS]
        latest = [node for value in values for node in ast.walk(value)]
        found = found + latest
    return found


def _is_stride(node: ast.AST, scope: Scope, collectives: Collectives) -> bool:
    """`items[rank::world_size]` or `range(rank, count, world_size)`."""
    if isinstance(node, ast.Slice):
        start = node.lower if node.step else None
    else:
        start = node.args[0] if isinstance(node, ast.Call) and last_name(node) == "range" and node.args[2:] else None
    return start is not None and reads_rank(start, scope, collectives.index)
