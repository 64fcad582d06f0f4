"""`try` and `with`. An exception is a test of a rank's own data, which no line spells out."""

import ast

from .. import findings
from ..findings import Guard
from ..library import objects as library
from ..model import Reach, Variance
from ..syntax import Function, calls_in, dotted, is_constant, keyword_value, last_name, statements_in
from . import objects, places
from .arguments import Arguments
from .branches import Arm, Outcome, await_skipped, follow_arm, merge
from .ranks import Split
from .state import Ending, Pending, Run
from .values import NOTHING, SWALLOWS, Definition, Instance, Value, element_of, strongest

_NOT_A_LOCAL_FAULT = {
    "ImportError", "ModuleNotFoundError", "KeyboardInterrupt", "SystemExit", "NotImplementedError", "AttributeError",
    "TypeError", "NameError", "DistBackendError", "DistError", "StopIteration",
}  # fmt: skip
"""Exceptions that end an iteration, or that come from the installation, the program or the job as a whole."""


def try_block(run: Run, node: ast.Try) -> Ending:
    ending = _catching(run, node, [*node.body, *node.orelse], node.handlers)
    return run.execute(node.finalbody) or ending


def _catching(run: Run, node: ast.Try | ast.With, body: list[ast.stmt], handlers: list[ast.ExceptHandler]) -> Ending:
    start, yielded, evaluations = len(run.trace), run.frame.yielded, run.evaluations
    ending = run.execute(body)
    reaches = run.trace[start:]
    with run.under(run.control.within("no_grad") if run.evaluations > evaluations else run.control):
        handled = {_handle(run, node, handler, reaches) for handler in handlers} - {"fatal"}
    run.frame.swallows |= bool(handled) and run.frame.yielded is not yielded
    endings = handled | ({ending} - {"fatal"})
    return "fatal" if not endings else None if None in endings else endings.pop()


def _handle(run: Run, node: ast.Try | ast.With, handler: ast.ExceptHandler, reaches: list[Reach]) -> Ending:
    variance = _why_it_varies(run, node, handler)
    split = variance and Split(variance)
    start = len(run.trace)
    arm = follow_arm(run, lambda: _body(run, handler), split)
    del run.trace[start:]  # the usual way does not make these calls
    for pending in arm.pending:
        pending.position = start
    merge(run, split, [arm, Arm(Outcome(), [], {}, [], [])])
    if variance and arm.ending != "fatal" and not _expects_the_error(handler) and len(run.control.active) > 1:
        _judge(run, node, Guard(handler, run.place(handler), run.file, variance), arm, reaches)
    return arm.ending


def _body(run: Run, handler: ast.ExceptHandler) -> Outcome:
    if handler.name:
        run.store(run.frame.scope.variables, handler.name, NOTHING)
    return Outcome(ending=run.execute(handler.body))


def _why_it_varies(run: Run, node: ast.Try | ast.With, handler: ast.ExceptHandler) -> Variance | None:
    kinds = {last_name(kind) for kind in getattr(handler.type, "elts", [handler.type]) if kind}
    if "StopIteration" in kinds:
        streams = [call.args[0] for call in calls_in(node.body) if last_name(call) == "next" and call.args]
        ran_out = strongest(run.evaluate(stream).size for stream in streams if dotted(stream))
        return ran_out and ran_out.through(run.step(handler, "comes first on the rank with the fewest"))
    if kinds and kinds <= _NOT_A_LOCAL_FAULT:
        return None
    return run.origin(
        "error", handler, "catches an error that only some ranks may raise", "loop" in run.control.contexts
    )


def _expects_the_error(handler: ast.ExceptHandler) -> bool:
    """As a test does."""
    asserts = any(isinstance(each, ast.Assert) for each in statements_in(handler.body))
    return asserts or any(last_name(call).startswith("assert") for call in calls_in(handler.body))


def _judge(run: Run, node: ast.Try | ast.With, guard: Guard, arm: Arm, reaches: list[Reach]) -> None:
    guard = guard._replace(is_joined="join" in run.control.contexts)
    if guard.variance.source != "error" or not reaches:
        await_skipped(run, guard, 0, arm, arm.reaches, reaches)
        return
    caught = findings.Caught(guard, node, reaches, arm.reaches, arm.ending, run.control.contexts)
    function = run.frame.definition.node if run.frame.definition else None

    def settle(later: list[Reach], region: range) -> None:
        run.hazards += findings.in_handler(caught, later, function)

    run.frame.pending.append(Pending("return", len(run.trace), settle))


def with_block(run: Run, node: ast.With | ast.AsyncWith) -> Ending:
    managers = [_enter(run, item) for item in node.items]
    calls = [item.context_expr for item in node.items if isinstance(item.context_expr, ast.Call)]
    control, start = run.control, len(run.trace)
    for context in filter(None, map(_context_of, calls)):
        control = control.within(context)
        run.evaluations += context == "no_grad"
    with run.under(control):
        ending = _managed(run, node, calls, any(_swallows(run, each, node) for each in managers))
    if any(_context_of(call) == "join" for call in calls):
        decorators = objects.decorator_names(run.frame.definition) if run.frame.definition else []
        without_gradients = "no_grad" in control.contexts or not {"no_grad", "inference_mode"}.isdisjoint(decorators)
        run.hazards += findings.under_join(node, run.place(node), run.trace[start:], without_gradients)
    for manager, item in zip(managers, node.items, strict=True):
        _call_hook(run, manager, "__exit__", item.context_expr)
    return ending


def _managed(run: Run, node: ast.With | ast.AsyncWith, calls: list[ast.Call], swallows: bool) -> Ending:
    suppress = next((call for call in calls if last_name(call) == "suppress"), None)
    if not (suppress or swallows) or not isinstance(node, ast.With):
        return run.execute(node.body)
    handler = ast.copy_location(ast.ExceptHandler(ast.Tuple(suppress.args if suppress else []), None, []), node)
    return _catching(run, node, node.body, [handler])


def _swallows(run: Run, manager: Value, node: ast.stmt) -> bool:
    leave = objects.member(run, manager, "__exit__", node) if isinstance(manager.ref, Instance) else None
    if leave is None or not isinstance(leave.ref, Definition) or not isinstance(leave.ref.node, Function):
        return SWALLOWS in manager.traits
    return any(
        isinstance(each, ast.Return) and is_constant(each.value, True) for each in statements_in(leave.ref.node.body)
    )


def _enter(run: Run, item: ast.withitem) -> Value:
    manager = run.evaluate(item.context_expr)
    entered = _call_hook(run, manager, "__enter__", item.context_expr)
    if item.optional_vars:
        places.assign(
            run, item.optional_vars, entered or (element_of(manager) if manager.kind == "stream" else manager)
        )
    return manager


def _call_hook(run: Run, manager: Value, name: str, node: ast.expr) -> Value | None:
    hook = objects.member(run, manager, name, node) if isinstance(manager.ref, Instance) else None
    return hook and run.call(hook, Arguments(is_open=True), node)


def _context_of(call: ast.Call) -> str | None:
    name = last_name(call)
    if name in library.JOINS or (name == "join" and not call.args):
        return None if is_constant(keyword_value(call, "enable"), False) else "join"
    if name in library.WITHOUT_SYNC:
        return None if keyword_value(call, "enabled") else "no_sync"
    return "no_grad" if name in ("no_grad", "inference_mode") else None
