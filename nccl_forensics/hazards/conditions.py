"""Which ranks pass a test. The test is worked out for one rank after another, as far as the source allows."""

import ast
import operator
from collections.abc import Callable
from typing import Any

from . import library
from .model import SAMPLE_RANKS, Selection
from .scopes import Index, Scope
from .syntax import Function, calls_in, dotted, jump_of, last_name, statements_in

_UNKNOWN: Any = object()
_MANY: Any = object()
"""The world size, of which it is known only that it exceeds 1."""
_MAX_DEPTH = 5
_MAX_STEPS = 400
_SOME_RANK = 1
"""Stands for the rank that a test names by a value which the source does not give."""
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt,
    ast.GtE: operator.ge, ast.Is: operator.eq, ast.IsNot: operator.ne, ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items, ast.Mod: operator.mod, ast.FloorDiv: operator.floordiv,
    ast.Add: operator.add, ast.Sub: operator.sub,
}  # fmt: skip


class _Trial:
    """One rank's view of a test, in a job that is taken to be distributed."""

    def __init__(self, index: Index, rank: int) -> None:
        self.index, self.rank = index, rank
        self.numberings: list[str] = []
        self.numbers: set[int] = set()
        self._steps = 0

    def truth(self, node: ast.expr, scope: Scope, depth: int = 0) -> bool | None:
        value = self.value(node, scope, depth)
        return None if value is _UNKNOWN else bool(value)

    def value(self, node: ast.expr, scope: Scope, depth: int) -> Any:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            return _UNKNOWN
        match node:
            case ast.Constant(value):
                return self._constant(value)
            case ast.Tuple(items) | ast.List(items) | ast.Set(items):
                return tuple(self.value(item, scope, depth) for item in items)
            case ast.UnaryOp(ast.Not()) | ast.BoolOp() | ast.IfExp():
                return self._logic(node, scope, depth)
            case ast.UnaryOp() | ast.Compare() | ast.BinOp():
                return self._arithmetic(node, scope, depth)
            case ast.Subscript(mapping, ast.Constant(str(key))):
                return self._setting(key, last_name(mapping) == "environ")
            case ast.Call():
                return self._call(node, scope, depth)
            case ast.Name() | ast.Attribute():
                return self._variable(node, scope, depth)
        return _UNKNOWN

    def _constant(self, value: object) -> object:
        if isinstance(value, int) and value > 0:
            self.numbers.add(value)
        return value

    def _logic(self, node: ast.UnaryOp | ast.BoolOp | ast.IfExp, scope: Scope, depth: int) -> Any:
        match node:
            case ast.UnaryOp(_, operand):
                truth = self.truth(operand, scope, depth)
                return _UNKNOWN if truth is None else not truth
            case ast.BoolOp(op, operands):
                truths, decisive = [self.truth(each, scope, depth) for each in operands], isinstance(op, ast.Or)
                return decisive if decisive in truths else _UNKNOWN if None in truths else not decisive
            case ast.IfExp(test, body, orelse):
                truth = self.truth(test, scope, depth)
                return _UNKNOWN if truth is None else self.value(body if truth else orelse, scope, depth)

    def _arithmetic(self, node: ast.expr, scope: Scope, depth: int) -> Any:
        match node:
            case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
                return -number
            case ast.Compare(left, [comparison], [right]):
                return self._compare(left, comparison, right, scope, depth)
            case ast.BinOp(left, op, right):
                one, other = self.value(left, scope, depth), self.value(right, scope, depth)
                return _apply(op, one, other) if isinstance(one, int) and isinstance(other, int) else _UNKNOWN
        return _UNKNOWN

    def _compare(self, left: ast.expr, op: ast.cmpop, right: ast.expr, scope: Scope, depth: int) -> Any:
        before = len(self.numberings)
        one, other = self.value(left, scope, depth), self.value(right, scope, depth)
        if one is _MANY:
            settled = other in (0, 1) or (other == 2 and isinstance(op, ast.Lt | ast.GtE))
            return _apply(op, 2, other) if settled else _UNKNOWN
        if isinstance(one, tuple) and isinstance(other, tuple) and isinstance(op, ast.Eq | ast.NotEq):
            pairs = [pair for pair in zip(one, other, strict=False) if _UNKNOWN not in pair]
            if any(mine != theirs for mine, theirs in pairs):
                return isinstance(op, ast.NotEq)
        values = [each for side in (one, other) for each in (side if isinstance(side, tuple) else (side,))]
        if _UNKNOWN not in values and _MANY not in values:
            return _apply(op, one, other)
        names_a_rank = len(self.numberings) > before and type(one if other is _UNKNOWN else other) is int
        if names_a_rank and isinstance(op, ast.Eq | ast.NotEq | ast.In | ast.NotIn):
            self.numberings.append("unknown")
            return (self.rank == _SOME_RANK) == isinstance(op, ast.Eq | ast.In)
        return _UNKNOWN

    def _named(self, name: str) -> Any:
        name = name.lower().lstrip("_").removeprefix("get_")
        if name in library.GLOBAL_RANKS or name in library.LOCAL_RANKS or library.IS_MAIN.fullmatch(name):
            self.numberings.append("local" if "local" in name else "global")
            return self.rank == 0 if library.IS_MAIN.fullmatch(name) else self.rank
        if name in library.WORLD_SIZES:
            return _MANY
        return True if library.IS_DISTRIBUTED.fullmatch(name) else _UNKNOWN

    def _setting(self, key: str, as_text: bool) -> Any:
        value = self._named(key)
        return str(value) if as_text and type(value) is int else value

    def _call(self, call: ast.Call, scope: Scope, depth: int) -> Any:
        name, first = last_name(call), call.args[0] if call.args else None
        if name in ("int", "bool") and first:
            value = self.value(first, scope, depth)
            return int(value) if isinstance(value, str) and value.isdecimal() and len(value) < 9 else value
        if name in ("get", "getenv") and isinstance(first, ast.Constant) and isinstance(first.value, str):
            return self._setting(first.value, "env" in dotted(call.func))
        if name == "getattr" and len(call.args) > 1 and isinstance(call.args[1], ast.Constant):
            return self._named(str(call.args[1].value))
        if (value := self._named(name)) is not _UNKNOWN:
            if name == "get_rank" and (call.args or call.keywords):
                self.numberings.append("unknown")  # the rank within some group
            return value
        return self._result(self.index.callee(call.func, scope), depth)

    def _variable(self, node: ast.Name | ast.Attribute, scope: Scope, depth: int) -> Any:
        if (value := self._named(last_name(node))) is not _UNKNOWN or depth >= _MAX_DEPTH:
            return value
        name = dotted(node)
        holder = scope.holder_of(name) if name else None
        if not holder or name in holder.parameters:
            return _UNKNOWN
        if name in holder.imports and (origin := self.index.exporter(name, holder)):
            holder, name = origin
        values = holder.values.get(name, [])
        if not values:
            return self._result(holder.definitions.get(name.removeprefix("self.")), depth)  # a property
        # A constant may be a default that other code changes, so only what is derived from the rank counts.
        before = len(self.numberings)
        value = self.value(values[0], holder, depth + 1) if len(values) == 1 else _UNKNOWN
        return value if len(self.numberings) > before or value is _MANY else _UNKNOWN

    def _result(self, function: Scope | None, depth: int) -> Any:
        if not function or not isinstance(function.node, Function) or depth >= _MAX_DEPTH:
            return _UNKNOWN
        pending, before = list(reversed(function.node.body)), len(self.numberings)
        while pending:
            statement = pending.pop()
            if isinstance(statement, ast.Return) and statement.value:
                value = self.value(statement.value, function, depth + 1)
                # A method that returns a constant is usually there to be overridden.
                return value if len(self.numberings) > before or not function.owner else _UNKNOWN
            if isinstance(statement, ast.If):
                if (truth := self.truth(statement.test, function, depth + 1)) is None:
                    break
                pending += reversed(statement.body if truth else statement.orelse)
            elif not isinstance(statement, ast.Assign | ast.AnnAssign | ast.Expr | ast.Import | ast.ImportFrom):
                break
        return _UNKNOWN


def _apply(op: ast.AST, one: Any, other: Any) -> Any:
    try:
        return _OPERATORS[type(op)](one, other)
    except (KeyError, TypeError, ZeroDivisionError):
        return _UNKNOWN


def sides(test: ast.expr, scope: Scope, index: Index) -> tuple[Selection, Selection] | bool | None:
    """The ranks that pass the test and those that fail it; else its value on all ranks, or None if that is unknown."""
    first = _Trial(index, 0)
    truth = first.truth(test, scope)
    if not first.numberings:
        return truth
    tried = frozenset({*range(SAMPLE_RANKS), *sorted(first.numbers)[:SAMPLE_RANKS]})
    truths = {rank: _Trial(index, rank).truth(test, scope) for rank in tried}
    seen = set(truths.values())
    if len(seen) == 1:
        return truth
    numbering = next(each for each in ("unknown", "local", "global") if each in first.numberings)
    passing = frozenset(rank for rank in tried if truths[rank] or (truths[rank] is None and False in seen))
    return Selection(passing, tried, False in seen, numbering), Selection(
        tried - passing, tried, True in seen, numbering
    )


def decorator_selection(decorator: ast.expr, scope: Scope, index: Index) -> Selection | None:
    """The ranks on which a decorator lets its function run, if not all."""
    name = last_name(decorator)
    if library.MAIN_ONLY_DECORATOR.fullmatch(name):
        return Selection(frozenset({0}), frozenset(range(SAMPLE_RANKS)), True, "local" if "local" in name else "global")
    definition = index.callee(decorator, scope)
    for wrapper in definition.children if definition else ():
        assert definition
        calls = [call for call in calls_in(wrapper.node.body) if dotted(call.func) in definition.parameters]
        for statement in statements_in(wrapper.node.body) if len(calls) == 1 else ():
            if isinstance(statement, ast.If) and isinstance(split := sides(statement.test, wrapper, index), tuple):
                if calls[0] in calls_in(statement.body):
                    return split[0]
                if jump_of(statement.body) and calls[0].lineno > statement.lineno:
                    return split[1]
    return None


def reads_rank(node: ast.expr, scope: Scope, index: Index) -> bool:
    trial = _Trial(index, 0)
    trial.value(node, scope, 0)
    return bool(trial.numberings)
