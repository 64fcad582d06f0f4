"""Where to begin: at the top of each file, and then in each function that nothing was seen to call."""

import ast
import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from .. import findings
from ..files import SourceFile
from ..imports import Imports
from ..library import objects as library
from ..model import EvenLoop, Hazard, Unread
from ..syntax import Function
from . import calls, expressions, objects, statements
from .arguments import Arguments
from .branches import settle
from .state import Control, Ending, Frame, Run
from .values import NOTHING, OPTIONAL, Definition, Scope, Value

_STEPS_OF_A_PROGRAM = 40_000
_STEPS_OF_A_FUNCTION = 1500
"""Beyond these, calls are no longer followed."""


class _Interpreter(Run):
    def evaluate(self, node: ast.expr) -> Value:
        return expressions.evaluate(self, node)

    def execute(self, block: Sequence[ast.stmt]) -> Ending:
        return statements.execute(self, block)

    def call(self, function: Value, arguments: Arguments, node: ast.expr | ast.stmt) -> Value:
        return calls.call(self, function, arguments, node)


@dataclass
class Results:
    hazards: list[Hazard] = field(default_factory=list)
    even_loops: list[EvenLoop] = field(default_factory=list)


def follow(
    files: Iterable[SourceFile], imports: Imports, may_communicate: Callable[[SourceFile, str], bool]
) -> Results:
    run = _Interpreter(imports, may_communicate)
    found: list[tuple[tuple[str, int] | None, Hazard]] = []
    for file in files:
        found += _in_file(run, file)
    # What a function's callers pass is better known than what its parameters are called.
    hazards = [hazard for entry, hazard in found if entry not in run.called]
    return Results(hazards, list(dict.fromkeys(run.even_loops)))


def _in_file(run: Run, file: SourceFile) -> list[tuple[tuple[str, int] | None, Hazard]]:
    scope = Scope(file, variables={"__name__": Value(constant="__main__")})
    run.defined, run.entry, run.sees_the_start = [], None, not file.pasted
    found: list[tuple[tuple[str, int] | None, Hazard]] = []
    hazards = _attempt(run, scope, 1, _STEPS_OF_A_PROGRAM, functools.partial(_top, run, file))
    found += ((None, dataclasses.replace(each, began_in=(file.name, "<module>"))) for each in hazards)
    objects.forget_changing_globals(scope)
    run.sees_the_start, seen = False, set()
    for definition in run.defined:  # it grows, by the functions inside these
        node = definition.node
        entry = file.name, node.lineno
        if definition.scope.file is not file or entry in run.called or entry in seen or not isinstance(node, Function):
            continue
        seen.add(entry)
        if run.may_communicate(file, node.name):
            mark, run.entry = len(run.journal), node
            hazards = _attempt(
                run, scope, node.lineno, _STEPS_OF_A_FUNCTION, functools.partial(_alone, run, definition, node)
            )
            began_in = file.name, None if definition.owner else node.name
            found += ((entry, dataclasses.replace(each, began_in=began_in)) for each in hazards)
            run.undo(mark)
    run.undo(0)
    return found


def _attempt(run: Run, scope: Scope, line: int, steps: int, begin: Callable[[], None]) -> list[Hazard]:
    run.trace, run.hazards, run.control, run.steps_left = [], [], Control(), steps
    run.starts += 1
    try:
        with run.inside(Frame(scope)):
            begin()
            settle(run, ("return", "exit", "break", "continue"))
    except (RecursionError, ValueError):  # ValueError: a number too long to print
        scope.file.unread = Unread(scope.file.name, line, 1, "too complex to follow")
    return run.hazards


def _top(run: Run, file: SourceFile) -> None:
    for statement in file.tree().body:
        run.execute([statement])  # what follows an exit still defines functions


def _alone(run: Run, definition: Definition, node: Function) -> None:
    owner, names = definition.owner, objects.decorator_names(definition)
    if owner and "staticmethod" not in names:
        owner.assumed = owner.assumed or objects.new_instance(run, owner, is_assumed=True)
        definition = definition._replace(bound=Value(ref=owner) if "classmethod" in names else owner.assumed)
    is_a_step = node.name in library.STEP_HOOKS and definition.bound and definition.bound.kind == "lightning_module"
    needs_all = is_a_step and not run.file.mentions(library.MAY_FIND_UNUSED)
    with run.under(run.control.within("parameters") if needs_all else run.control):
        result = run.call(Value(ref=definition), Arguments(_given_to_a_hook(run, definition, node), is_open=True), node)
    if result.size and is_a_step and OPTIONAL in result.traits:
        run.hazards += findings.without_a_loss(run.place(node), result.size)
    elif result.size and node.name in library.LOADER_HOOKS:
        size = result.size.doubted if run.file.mentions(library.LIMITS_BATCHES) else result.size
        run.hazards += [
            dataclasses.replace(each, place=each.place._replace(function=node.name))
            for each in findings.in_a_trainers_loop(run.place(node), size)
        ]


def _given_to_a_hook(run: Run, definition: Definition, node: Function) -> list[Value]:
    kind = definition.bound.kind if definition.bound else ""
    if (position := library.BATCH_HOOKS.get(kind, {}).get(node.name)) is not None:
        return [*[NOTHING] * position, Value(run.origin("data", node, "each rank gets its own batch"))]
    return [Value(kind=each) for each in library.HOOK_PARAMETERS.get(kind, ()) if node.name.startswith("on_")]
