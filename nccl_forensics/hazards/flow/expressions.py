"""What an expression comes to."""

import ast
from collections.abc import Callable
from typing import Any

from ..library.objects import SETTINGS
from ..syntax import last_name
from . import calls, loops, objects, places, ranks, sequences
from .branches import Outcome, branch
from .models import traits_by_setting
from .origins import setting
from .state import Run
from .values import (
    NONE,
    NOTHING,
    RAGGED,
    UNKNOWN,
    WORLD,
    Definition,
    Value,
    derived,
    element_of,
    holding,
    item_of,
    joined,
    joined_all,
    strongest,
)

_MAX_PARTS = 32


def evaluate(run: Run, node: ast.expr) -> Value:
    read = _READERS.get(type(node))
    if read:
        return read(run, node)
    return derived(*(run.evaluate(child) for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)))


def _sequence(run: Run, node: ast.List | ast.Tuple | ast.Set) -> Value:
    items = [run.evaluate(each) for each in node.elts[:_MAX_PARTS]]
    unpacked = [item for item, each in zip(items, node.elts, strict=False) if isinstance(each, ast.Starred)]
    if unpacked or len(node.elts) > _MAX_PARTS:
        return derived(*items)._replace(kind="list", size=strongest(item.size for item in unpacked))
    value = holding(dict(enumerate(items)), "list")
    if not items:
        return value
    constants = ranks.computed(lambda *each: UNKNOWN if all(c is UNKNOWN for c in each) else each, *items)
    return value._replace(constant=constants.constant, ranks=constants.ranks)


def _dictionary(run: Run, node: ast.Dict) -> Value:
    keys = [run.evaluate(key).constant if key else UNKNOWN for key in node.keys[:_MAX_PARTS]]
    values = [run.evaluate(each) for each in node.values[:_MAX_PARTS]]
    if UNKNOWN in keys or len(node.keys) > _MAX_PARTS:
        return derived(*values)._replace(kind="dict")
    parts = dict(zip(keys, values, strict=True))
    return holding(parts, "dict").having(
        *traits_by_setting({key: parts[key] for key in parts.keys() & SETTINGS.keys()})
    )


def _unary(run: Run, node: ast.UnaryOp) -> Value:
    operand = run.evaluate(node.operand)
    if isinstance(node.op, ast.Not):
        return ranks.negated(operand)
    if isinstance(node.op, ast.USub) and isinstance(node.operand, ast.BinOp):
        return derived(operand).having(RAGGED)  # -(-n // k) rounds up
    return ranks.applied(ast.Sub(), Value(constant=0), operand) if isinstance(node.op, ast.USub) else derived(operand)


def binary(run: Run, op: ast.operator, left: Value, right: Value, node: ast.expr) -> Value:
    if left.kind == "list" or right.kind == "list":
        return sequences.concatenated(op, left, right)
    result = ranks.applied(op, left, right)
    if isinstance(op, ast.FloorDiv) and WORLD in right.traits and (left.content or WORLD in left.traits):
        return result.having(RAGGED)
    return result._replace(size=strongest((left.size, right.size))) if left.size or right.size else result


def _comparison(run: Run, node: ast.Compare) -> Value:
    operands = [run.evaluate(each) for each in (node.left, *node.comparators)]
    if isinstance(node.ops[0], ast.In | ast.NotIn) and last_name(node.comparators[0]) == "environ":
        is_set = ranks.by_name(str(operands[0].constant), "", 0) is not None
        return Value(constant=isinstance(node.ops[0], ast.In)) if is_set else NOTHING
    tests = [ranks.compared(op, left, right) for op, left, right in zip(node.ops, operands, operands[1:], strict=False)]
    return tests[0] if len(tests) == 1 else ranks.combined(False, tests)


def _logic(run: Run, node: ast.BoolOp) -> Value:
    is_or, values, truths = isinstance(node.op, ast.Or), [], []
    for each in node.values:
        values.append(run.evaluate(each))
        truths.append(ranks.truth_of(values[-1]))
        if truths[-1].constant is is_or:
            break
    possible = [value for value, truth in zip(values, truths, strict=True) if truth.constant is not (not is_or)]
    if len(possible) == 1:
        return possible[0]
    # `given or default` is one of its operands, and any other use is a test.
    is_a_choice = is_or and any(_is_a_thing(value) for value in possible)
    return joined_all(possible) if is_a_choice else ranks.combined(is_or, truths)


def _is_a_thing(value: Value) -> bool:
    is_a_default = value.constant is not UNKNOWN and not isinstance(value.constant, bool)
    return is_a_default or bool(value.kind) or not (value.ref is None or isinstance(value.ref, str))


def _choice(run: Run, node: ast.IfExp) -> Value:
    arms = (lambda: Outcome(run.evaluate(node.body))), (lambda: Outcome(run.evaluate(node.orelse)))
    return branch(run, run.evaluate(node.test), node, *arms).value


def _subscript(run: Run, node: ast.Subscript) -> Value:
    owner = run.evaluate(node.value)
    if isinstance(node.slice, ast.Slice):
        return sequences.sliced(run, owner, node.slice, node)
    key = run.evaluate(node.slice)
    if owner.ref == "os.environ":
        return setting(run, key, node)
    if owner.parts and isinstance(key.constant, int | str) and key.constant in owner.parts:
        return owner.parts[key.constant]
    if isinstance(key.constant, str):
        return objects.guessed(run, key.constant, owner.element or item_of(owner), node)
    return sequences.indexed(run, owner, key, node)


def _named(run: Run, node: ast.NamedExpr) -> Value:
    places.assign(run, node.target, value := run.evaluate(node.value))
    return value


def _yield(run: Run, node: ast.Yield | ast.YieldFrom) -> Value:
    value = run.evaluate(node.value) if node.value else NONE
    frame, is_many = run.frame, isinstance(node, ast.YieldFrom)
    element = element_of(value) if is_many else value
    own = frame.skipping or (run.control.variance if run.control.variance is not frame.entered.variance else None)
    own = strongest((own, run.control.passes if run.control.passes is not frame.entered.passes else None))
    size = strongest(
        (own and own.through(run.step(node, "yields more on some ranks")), value.size if is_many else None)
    )
    stream = Value(element.variance, size, kind="stream", traits=derived(value).traits, element=element)
    frame.yielded = joined(frame.yielded, stream) if frame.yielded else stream
    return NOTHING


_READERS: dict[type, Callable[[Run, Any], Value]] = {
    ast.Constant: lambda run, node: Value(constant=node.value) if node.value is not ... else NOTHING,
    ast.Name: lambda run, node: objects.look_up(run, node.id, node),
    ast.Attribute: lambda run, node: objects.attribute(run, run.evaluate(node.value), node.attr, node),
    ast.Call: calls.evaluate_call,
    ast.BinOp: lambda run, node: binary(run, node.op, run.evaluate(node.left), run.evaluate(node.right), node),
    ast.Lambda: lambda run, node: Value(ref=Definition(node, run.frame.scope)),
    ast.Starred: lambda run, node: run.evaluate(node.value),
    ast.Await: lambda run, node: run.evaluate(node.value),
    ast.UnaryOp: _unary,
    ast.Compare: _comparison,
    ast.BoolOp: _logic,
    ast.IfExp: _choice,
    ast.Subscript: _subscript,
    ast.Dict: _dictionary,
    ast.NamedExpr: _named,
    **dict.fromkeys((ast.List, ast.Tuple, ast.Set), _sequence),
    **dict.fromkeys((ast.Yield, ast.YieldFrom), _yield),
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp), loops.comprehension),
}
