"""Loops, and how often each rank runs them."""

import ast
import functools
from collections.abc import Callable

from .. import findings
from ..model import EvenLoop, Variance
from ..syntax import Loop, span, statements_in
from . import places, ranks, sequences
from .branches import settle
from .state import Ending, Frame, Run, Writes
from .values import (
    AGREED,
    EVEN,
    NOTHING,
    UNKNOWN,
    Definition,
    Instance,
    Scope,
    Value,
    derived,
    doubted,
    element_of,
    joined,
    strongest,
)

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def for_loop(run: Run, node: ast.For | ast.AsyncFor) -> Ending:
    items = _items(run, node.iter)

    def begin() -> Variance | None:
        places.assign(run, node.target, element_of(items)._replace(constant=UNKNOWN))
        # Of a list of callbacks, it is not known which of them each rank has.
        are_callbacks = isinstance(element_of(items).ref, Instance | Definition) and items.kind == "list"
        return doubted(items.size) if are_callbacks and items.size and items.size.source == "rank" else items.size

    _repeat(run, node, begin)
    if EVEN in items.traits and not items.size:
        run.even_loops.append(EvenLoop(run.file.name, span(node)))
    if items.content and _was_agreed(run, node.target):
        places.agree(run, node.iter)
    run.execute(node.orelse)
    return None


def _items(run: Run, node: ast.expr) -> Value:
    return sequences.begun(run, sequences.iterated(run, run.evaluate(node), node), node)


def _was_agreed(run: Run, target: ast.expr) -> bool:
    """As by `for tensor in tensors: all_reduce(tensor)`."""
    last = target.elts[-1] if isinstance(target, ast.Tuple) and target.elts else target
    value = run.frame.scope.variables.get(last.id) if isinstance(last, ast.Name) else None
    return value is not None and AGREED in value.traits and not value.content


def while_loop(run: Run, node: ast.While) -> Ending:
    def begin() -> Variance | None:
        answer = ranks.decide(run.evaluate(node.test), run.control.active)
        return answer.variance if isinstance(answer, ranks.Split) else None

    jumps = len(run.frame.jumps)
    _repeat(run, node, begin)
    is_left = any(jump.ending != "continue" for jump in run.frame.jumps[jumps:]) or _breaks(node)
    run.frame.is_endless |= isinstance(node.test, ast.Constant) and not is_left
    return None


def _breaks(node: Loop) -> bool:
    return any(isinstance(each, ast.Break) for each in statements_in(node.body))


def _repeat(run: Run, node: Loop, begin: Callable[[], Variance | None]) -> None:
    """A second pass sees what the first has left, such as a flag that is set below its test."""
    frame = run.frame
    _forget_counters(run, node)
    start, hazards, jumps, pending = len(run.trace), len(run.hazards), len(frame.jumps), len(frame.pending)
    returns, skipping = len(frame.returns), frame.skipping
    for is_last in (run.steps_left <= 0, True):
        del (
            run.trace[start:],
            run.hazards[hazards:],
            frame.jumps[jumps:],
            frame.pending[pending:],
            frame.returns[returns:],
        )
        mark = len(run.journal)
        count = _one_pass(run, node, begin)
        frame.skipping = skipping
        if not _carry_over(run, run.undo(mark)) or is_last:
            break
    # A `break` that all ranks take together may come before the shortest runs out.
    has_a_limit = any(jump.ending in ("break", "return") and not jump.is_explained for jump in frame.jumps[jumps:])
    _end(run, node, start, pending, doubted(count) if has_a_limit else count)
    frame.jumps[jumps:] = [jump for jump in frame.jumps[jumps:] if jump.ending not in ("break", "continue")]


def _one_pass(run: Run, node: Loop, begin: Callable[[], Variance | None]) -> Variance | None:
    count = begin()
    count = count and count.through(run.step(node, "decides how often this runs"))
    control = run.control.within("loop")
    with run.under(control._replace(variance=count or control.variance, passes=count or control.passes)):
        run.execute(node.body)
    return count


def _forget_counters(run: Run, node: Loop) -> None:
    variables = run.frame.scope.variables
    for name in _counters(node) & variables.keys():
        if variables[name].constant is not UNKNOWN:
            run.store(variables, name, variables[name]._replace(constant=UNKNOWN))


@functools.lru_cache(1024)
def _counters(node: Loop) -> set[str]:
    counted = (each.target for each in statements_in(node.body) if isinstance(each, ast.AugAssign))
    return {target.id for target in counted if isinstance(target, ast.Name)}


def _carry_over(run: Run, writes: Writes) -> bool:
    """Whether the next pass would start from anything new."""
    is_new = False
    for (_, name), (table, value) in writes.items():
        if (before := table.get(name)) is not None:
            either = joined(before, value)
            value = value._replace(constant=either.constant, ranks=either.ranks)
            is_new = is_new or _adds_to(before, value)
        run.store(table, name, value)
    return is_new


def _adds_to(before: Value, after: Value) -> bool:
    gains = (after.content and not before.content) or (after.size and not before.size)
    return bool(gains) or (before.constant is not UNKNOWN and after.constant is UNKNOWN)


def _end(run: Run, node: Loop, start: int, pending: int, count: Variance | None) -> None:
    for each in run.frame.pending[pending:]:
        each.region = each.region or span(node)
    settle(run, ("continue",), pending)
    for each in run.frame.pending[pending:]:
        each.later += [reach for reach in run.trace[start:] if reach not in each.later]  # those of later passes
    settle(run, ("break",), pending)
    _judge(run, node, start, count)


def _judge(run: Run, node: Loop | Comprehension, start: int, count: Variance | None) -> None:
    reaches = run.trace[start:]
    if count and len(run.control.active) > 1:
        is_joined = "join" in run.control.contexts
        run.hazards += findings.in_loop(
            node, run.place(node), count.through(run.step(node, "decides how often this runs")), reaches, is_joined
        )
    run.trace[start:] = [reach._replace(conditional=True) for reach in reaches]


def comprehension(run: Run, node: Comprehension) -> Value:
    outer = run.frame
    frame = Frame(
        Scope(run.file, outer.scope),
        outer.name,
        outer.definition,
        detours=outer.detours,
        may_have_returned=outer.may_have_returned,
    )
    with run.inside(frame):
        size, tests, traits = _generators(run, node)
        start = len(run.trace)
        key = run.evaluate(node.key) if isinstance(node, ast.DictComp) else NOTHING
        element = run.evaluate(node.value if isinstance(node, ast.DictComp) else node.elt)
        kind = "dict" if isinstance(node, ast.DictComp) else "list"
        result = Value(element.variance, size, kind=kind, traits=traits | derived(element).traits, element=element)
        distinct = element.content if isinstance(node, ast.SetComp) else key.content
        if selecting := strongest((tests, distinct)):
            result = sequences.filtered(run, result, selecting, node)._replace(kind=kind)
        _judge(run, node, start, result.size)
    return result


def _generators(run: Run, node: Comprehension) -> tuple[Variance | None, Variance | None, frozenset[str]]:
    sequences_, tests = [], []
    for generator in node.generators:
        sequences_.append(items := _items(run, generator.iter))
        places.assign(run, generator.target, element_of(items)._replace(constant=UNKNOWN))
        tests += [ranks.truth_of(run.evaluate(test)).content for test in generator.ifs]
    return strongest(each.size for each in sequences_), strongest(tests), derived(*sequences_).traits
