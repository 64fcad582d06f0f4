"""What a statement does."""

import ast
from collections.abc import Callable, Sequence
from typing import Any

from ..syntax import Function, dotted, last_name
from . import expressions, handlers, loops, objects, places
from .branches import Outcome, branch
from .state import Ending, Frame, Jump, Run
from .values import NEVER, NONE, NOTHING, UNKNOWN, WORLD, Class, Definition, Scope, Value, strongest

_EXITS = {"exit", "_exit", "quit", "SystemExit"}
_KILLS = {"os.abort", "os.kill", "os.killpg"}


def execute(run: Run, block: Sequence[ast.stmt]) -> Ending:
    for statement in block:
        run.steps, run.steps_left = run.steps + 1, run.steps_left - 1
        do = _STATEMENTS.get(type(statement))
        if do and (ending := do(run, statement)):
            return ending
    return None


def _expression(run: Run, node: ast.Expr) -> Ending:
    if isinstance(node.value, ast.Call) and (ending := _end_of_the_process(run, node, node.value)):
        return ending
    return "fatal" if run.evaluate(node.value) is NEVER else None


def _end_of_the_process(run: Run, node: ast.stmt, call: ast.expr) -> Ending:
    """A clean exit leaves the others waiting. After any other, the launcher ends them."""
    name = dotted(call.func if isinstance(call, ast.Call) else call)
    if name.removeprefix("sys.").removeprefix("os.") not in _EXITS:
        return "fatal" if name in _KILLS else None
    codes = [run.evaluate(each).constant for each in getattr(call, "args", ())]
    return _jump(run, "exit", node) if codes in ([], [0], [None]) else "fatal"


def _raise(run: Run, node: ast.Raise) -> Ending:
    return (node.exc and _end_of_the_process(run, node, node.exc)) or "fatal"


def _jump(run: Run, ending: Ending, node: ast.stmt) -> Ending:
    run.frame.jumps.append(Jump(ending, node))
    return ending


def _return(run: Run, node: ast.Return) -> Ending:
    value = run.evaluate(node.value) if node.value else NONE
    if value.content or value.size:
        value = value.through(run.step(node, f"is returned by {run.frame.name}()"))
    run.frame.returns.append((value, run.control))
    return _jump(run, "return", node)


def _assign(run: Run, node: ast.Assign | ast.AnnAssign) -> None:
    if node.value:
        value = run.evaluate(node.value)
        for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
            places.assign(run, target, value)


def _augment(run: Run, node: ast.AugAssign) -> None:
    value = expressions.binary(run, node.op, run.evaluate(node.target), run.evaluate(node.value), node.target)
    often = run.repetition
    size = strongest((value.size, often)) if value.kind == "list" else value.size
    value = value._replace(content=strongest((value.content, often)), size=size, constant=UNKNOWN, ranks=None)
    places.assign(run, node.target, value)


def _if(run: Run, node: ast.If) -> Ending:
    arms = (lambda: Outcome(ending=run.execute(node.body))), (lambda: Outcome(ending=run.execute(node.orelse)))
    test = run.evaluate(node.test)
    _note_divisible(run, node.test)
    return branch(run, test, node, *arms).ending


def _while(run: Run, node: ast.While) -> Ending:
    _note_divisible(run, node.test)
    return loops.while_loop(run, node)


def _note_divisible(run: Run, test: ast.expr) -> None:
    """Code that asks whether the world size divides a length sees to it that it does."""
    for each in (test, getattr(test, "left", None)):
        if isinstance(each, ast.BinOp) and isinstance(each.op, ast.Mod) and dotted(each.right):
            counted = each.left.args[0] if isinstance(each.left, ast.Call) and each.left.args else each.left
            if dotted(counted) and WORLD in run.evaluate(each.right).traits:
                places.replace(run, counted, run.evaluate(counted).having(WORLD))


def _match(run: Run, node: ast.Match) -> Ending:
    subject = Value(run.evaluate(node.subject).content)

    def cases_from(index: int) -> Outcome:
        if index == len(node.cases):
            return Outcome()
        case = node.cases[index]
        if isinstance(case.pattern, ast.MatchAs) and case.pattern.pattern is None:
            return Outcome(ending=run.execute(case.body))
        return branch(run, subject, node, lambda: Outcome(ending=run.execute(case.body)), lambda: cases_from(index + 1))

    return cases_from(0).ending


def _import(run: Run, node: ast.Import | ast.ImportFrom) -> None:
    scope = run.frame.scope
    module = "." * node.level + (f"{node.module}." if node.module else "") if isinstance(node, ast.ImportFrom) else ""
    for alias in node.names:
        if alias.name == "*":
            scope.starred.append(module.removesuffix(".") or module)
        else:
            name = alias.name if alias.asname or module else alias.name.partition(".")[0]
            scope.variables[alias.asname or name] = Value(ref=module + name, kind=objects.IMPORTED)


def _define(run: Run, node: Function) -> None:
    frame = run.frame
    if "setter" in map(last_name, node.decorator_list):
        return
    definition = Definition(node, frame.owner.scope if frame.owner else frame.scope, frame.owner)
    frame.scope.variables[node.name] = Value(ref=definition)
    run.defined.append(definition)


def _class(run: Run, node: ast.ClassDef) -> None:
    outer = run.frame.scope
    made = Class(node, outer)
    mark = len(run.journal)
    with run.inside(Frame(Scope(outer.file, outer, made.members), node.name, owner=made)):
        run.execute(node.body)
    del run.journal[mark:]
    outer.variables[node.name] = Value(ref=made)


def _share(run: Run, node: ast.Global | ast.Nonlocal) -> None:
    for name in node.names:
        scope = run.frame.scope.outer or run.frame.scope
        while scope.outer and (isinstance(node, ast.Global) or name not in scope.variables):
            scope = scope.outer
        run.frame.shared[name] = scope.variables
        scope.variables.setdefault(name, NOTHING)


_STATEMENTS: dict[type, Callable[[Run, Any], Ending]] = {
    ast.Expr: _expression,
    ast.AugAssign: _augment,
    ast.If: _if,
    ast.While: _while,
    ast.Match: _match,
    ast.Return: _return,
    ast.Raise: _raise,
    ast.Break: lambda run, node: _jump(run, "break", node),
    ast.Continue: lambda run, node: _jump(run, "continue", node),
    ast.Assert: lambda run, node: _note_divisible(run, node.test),
    ast.Try: handlers.try_block,
    ast.ClassDef: _class,
    **dict.fromkeys((ast.Assign, ast.AnnAssign), _assign),
    **dict.fromkeys((ast.For, ast.AsyncFor), loops.for_loop),
    **dict.fromkeys((ast.With, ast.AsyncWith), handlers.with_block),
    **dict.fromkeys((ast.Import, ast.ImportFrom), _import),
    **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef), _define),
    **dict.fromkeys((ast.Global, ast.Nonlocal), _share),
}
