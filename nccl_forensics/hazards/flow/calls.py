"""Calls, and following those into the user's own code."""

import ast

from ..findings import at_the_decorated, without_the_used
from ..library import names
from ..library.objects import WRAPPERS
from ..model import Reach
from ..syntax import Function, dotted, last_name, span
from . import libraries, models, objects, places, ranks
from .arguments import Arguments, computed_from, unseen
from .branches import Outcome, branch, either, settle
from .state import Control, Ending, Frame, Run
from .values import (
    NEVER,
    NONE,
    NOTHING,
    SWALLOWS,
    UNKNOWN,
    Class,
    Definition,
    Instance,
    Scope,
    Value,
    derived,
    doubted,
    holding,
    item_of,
)

_MAX_DEPTH = 14
_MAX_DETOURS = 3
_SHORT_LINES = 40
_MAX_REACHES = 24
_SHORT_STEPS = 30
_STEPS_OF_ALL_CALLS = 1500
Site = ast.expr | ast.stmt


def evaluate_call(run: Run, node: ast.Call) -> Value:
    if not isinstance(node.func, ast.Attribute):
        return run.call(run.evaluate(node.func), _arguments(run, node), node)
    name, owner_node = node.func.attr, node.func.value
    if isinstance(owner_node, ast.Call) and last_name(owner_node) == "super":
        owner, method = objects.inherited(run, name)
    else:
        owner = run.evaluate(owner_node)
        method = objects.member(run, owner, name, node)
    arguments = _arguments(run, node)
    if method is None or libraries.is_a_wrappers_own(owner, name):
        return libraries.call_method(run, owner, name, arguments, node)
    result = run.call(method, arguments, node)
    if isinstance(owner.ref, Instance) and names.SOUNDS_AGREED.search(name):
        _doubt_fields(run, owner.ref)
    return result


def _doubt_fields(run: Run, instance: Instance) -> None:
    """A logger that synchronises its meters keeps them in containers, where they cannot be followed."""
    for name, value in instance.fields.items():
        if value.content and value.kind in ("dict", "list"):
            run.store(instance.fields, name, value._replace(content=doubted(value.content), element=None, parts=None))


def _arguments(run: Run, node: ast.Call) -> Arguments:
    keywords: dict[str, Value] = {}
    positional, is_open, unpacked = [], False, NOTHING
    for each in node.args:
        value = run.evaluate(each)
        if not isinstance(each, ast.Starred):
            positional.append(value)
        elif value.parts is not None and value.kind == "list":
            positional += value.parts.values()
        else:
            is_open, unpacked = True, item_of(value)
    for keyword in node.keywords:
        value = run.evaluate(keyword.value)
        is_known = keyword.arg is not None or (value.parts is not None and value.kind == "dict")
        keywords |= {keyword.arg: value} if keyword.arg else (value.parts or {}) if is_known else {}
        is_open = is_open or not is_known
    return Arguments(positional, keywords, is_open, unpacked)


def call(run: Run, function: Value, arguments: Arguments, node: Site) -> Value:
    if function.kind in WRAPPERS or isinstance(function.ref, Instance):
        return _call_object(run, function, arguments, node)
    if isinstance(function.ref, Definition):
        return _call_definition(run, function.ref, arguments, node)
    if isinstance(function.ref, Class):
        return _construct(run, function.ref, arguments, node)
    return libraries.call_function(run, function, arguments, node) if isinstance(node, ast.Call) else NOTHING


def _construct(run: Run, of: Class, arguments: Arguments, node: Site) -> Value:
    made = objects.new_instance(run, of).having(*models.traits_by_setting(arguments.keywords))
    assert isinstance(made.ref, Instance)
    if initialise := objects.member(run, made, "__init__", node):
        run.call(initialise, arguments, node)
        return made
    # A dataclass or a named tuple.
    declared = [dotted(each.target) for each in of.node.body if isinstance(each, ast.AnnAssign)]
    made.ref.fields.update(dict(zip(declared, arguments.positional, strict=False)) | arguments.keywords)
    return made.having(*derived(*arguments.keywords.values()).traits)


def _call_object(run: Run, function: Value, arguments: Arguments, node: Site) -> Value:
    inside = models.enter_model(run, function, node)
    inner = (function.parts or {}).get("module", function) if function.kind in WRAPPERS else function
    methods = (objects.member(run, inner, name, node) for name in ("__call__", "forward"))
    method = next(filter(None, methods), None) if isinstance(inner.ref, Instance) else None
    start = len(run.trace)
    with run.under(inside):
        result = run.call(method, arguments, node) if method else computed_from(arguments)
    if function.kind in WRAPPERS:  # whoever skips the whole model skips no layer of it
        run.trace[start:] = [reach for reach in run.trace[start:] if reach.role != "parameters"]
    return models.model_output(function, result)


def _call_definition(run: Run, definition: Definition, arguments: Arguments, node: Site) -> Value:
    if not definition.undecorated and getattr(definition.node, "decorator_list", None):
        return _call_decorated(run, definition, arguments, node)
    name, file = getattr(definition.node, "name", "<lambda>"), definition.scope.file
    owner = definition.owner.node.name if definition.owner and name == "__init__" else name
    detours = 0 if run.may_communicate(file, owner) else run.frame.detours + _weight(definition)
    is_recursive = any(frame.definition and frame.definition.node is definition.node for frame in run.frames)
    if is_recursive or run.steps_left <= 0 or len(run.frames) > _MAX_DEPTH or detours > _MAX_DETOURS:
        return _by_its_name(run, name, unseen(arguments), node)
    if _is_well_known(run, definition):
        run.trace += [_from_outside(run, reach, node) for reach in run.summaries[definition.node].reaches]
        return _by_its_name(run, name, unseen(arguments), node)
    start, frame = len(run.trace), Frame(Scope(file, definition.scope), name, definition, detours=detours)
    steps = run.steps
    result = _follow(run, frame, definition, arguments)
    _sum_up(run, definition, run.steps - steps, run.trace[start : start + _MAX_REACHES])
    run.trace[start:] = [_from_outside(run, reach, node) for reach in run.trace[start : start + _MAX_REACHES]]
    for pending in frame.pending:  # a rank that exits passes over the caller's collectives too
        pending.position = len(run.trace)
        run.frame.pending.append(pending)
    if isinstance(node, ast.Call):
        _hand_back(run, frame, definition, node)
    return _by_its_name(run, name, result, node)


def _is_well_known(run: Run, definition: Definition) -> bool:
    """A hundred scripts may call one pipeline, and the last would show nothing new in it."""
    summary = run.summaries[definition.node]
    is_worn = summary.steps > _STEPS_OF_ALL_CALLS and not summary.is_short
    return is_worn and summary.start != run.starts and definition.node is not run.entry


def _sum_up(run: Run, definition: Definition, steps: int, reaches: list[Reach]) -> None:
    summary = run.summaries[definition.node]
    summary.steps, summary.start = summary.steps + steps, run.starts
    summary.is_short &= steps <= _SHORT_STEPS
    summary.reaches = [each._replace(sure=False) if each.conditional else each for each in reaches]


def _weight(definition: Definition) -> int:
    """Rank tests and shards are worked out by short helpers, and the time goes into building models."""
    return min(_MAX_DETOURS, 1 + len(span(definition.node)) // _SHORT_LINES)


def _by_its_name(run: Run, name: str, result: Value, node: Site) -> Value:
    """A getter of the rank has fallbacks for a single process, and a helper that reduces has them too."""
    if not result.ranks or UNKNOWN in result.ranks.values:
        is_a_getter = result.is_opaque or result.ranks is not None
        if is_a_getter and (known := ranks.by_name(name, run.file.name, node.lineno)):
            return known
    if result.content and names.SOUNDS_AGREED.search(name):
        return Value(result.content.doubted, doubted(result.size), traits=result.traits)
    return result


def _from_outside(run: Run, reach: Reach, node: Site) -> Reach:
    chain = (run.place(node), *reach.chain)
    return reach._replace(chain=chain, span=span(node), sure=reach.sure and not reach.behind_a_flag)


def _follow(run: Run, frame: Frame, definition: Definition, arguments: Arguments) -> Value:
    mark, function, start, hazards = len(run.journal), definition.node, len(run.trace), len(run.hazards)
    with run.inside(frame):
        _bind(run, definition, arguments)
        if isinstance(function, ast.Lambda):
            return run.evaluate(function.body)
        ending = _guarded_body(run, function) if definition.undecorated else run.execute(function.body)
        settle(run, ("return",))
        result = _result(run, frame, ending)
    run.hazards[hazards:] = without_the_used(run.hazards[hazards:], run.trace[start:])
    if run.steps_left > 0 and function is not run.entry:
        run.called.add((frame.scope.file.name, function.lineno))
    run.journal[mark:] = [entry for entry in run.journal[mark:] if entry[0] is not frame.scope.variables]
    return result


def _guarded_body(run: Run, function: Function) -> Ending:
    """A library's decorator, such as `rank_zero_only`, is a test around the whole body."""
    for decorator in function.decorator_list:
        name = last_name(decorator)
        run.evaluations += name in ("no_grad", "inference_mode")
        if names.MAIN_ONLY_DECORATOR.fullmatch(name):
            origin = run.origin("rank", decorator, f"`@{name}` lets in only the main process")
            test = ranks.main_process(origin, "local" if "local" in name else "global")
            return branch(run, test, decorator, lambda: Outcome(ending=run.execute(function.body)), Outcome).ending
    return run.execute(function.body)


def _bind(run: Run, definition: Definition, arguments: Arguments) -> None:
    declared, variables = definition.node.args, run.frame.scope.variables
    ordered = [*declared.posonlyargs, *declared.args]
    positional = [*filter(None, [definition.bound]), *arguments.positional]
    given = arguments.keywords | {each.arg: value for each, value in zip(ordered, positional, strict=False)}
    defaults = dict(zip(reversed(ordered), reversed(declared.defaults), strict=False))
    defaults |= {
        each: default for each, default in zip(declared.kwonlyargs, declared.kw_defaults, strict=True) if default
    }
    for each in (*ordered, *declared.kwonlyargs):
        default = None if arguments.is_open else defaults.get(each)
        value = given.pop(each.arg, None) or (
            run.evaluate(default) if default else NOTHING if each in defaults else arguments.unpacked
        )
        variables[each.arg] = _parameter(run, each, value)
    if declared.vararg:
        more = holding(dict(enumerate(positional[len(ordered) :])), "list")
        variables[declared.vararg.arg] = NOTHING if arguments.is_open else more
    if declared.kwarg:
        variables[declared.kwarg.arg] = NOTHING if arguments.is_open else holding(given, "dict")


def _parameter(run: Run, parameter: ast.arg, value: Value) -> Value:
    node = ast.copy_location(ast.Pass(), parameter)
    if value is NOTHING and parameter.arg in names.BATCH:
        return Value(run.origin("data", node, "each rank gets its own batch"))
    if value is NOTHING and isinstance(parameter.annotation, ast.Name | ast.Attribute):
        value = models.by_annotation(run, parameter.annotation)
    return objects.guessed(run, parameter.arg, value, node)


def _result(run: Run, frame: Frame, ending: Ending) -> Value:
    if frame.yielded:
        stream = frame.yielded._replace(size=None) if frame.is_endless else frame.yielded
        return stream.having(SWALLOWS) if frame.swallows else stream
    if not frame.returns:
        return {"fatal": NEVER, None: NONE}.get(ending, NOTHING) if _is_implemented(frame) else NOTHING
    *earlier, (result, last) = frame.returns if ending else [*frame.returns, (NONE, frame.entered)]
    for value, control in reversed(earlier):
        if split := _split_of(control, frame):
            result = ranks.chosen(split, value, result)
        elif split := _split_of(last, frame):  # as in a handler, after a `try` that returns
            result = ranks.chosen(split, result, value)
        else:
            result = either(value, result)
        last = frame.entered
    bound = frame.definition.bound.ref if frame.definition and frame.definition.bound else None
    # A method that returns a constant is usually there to be overridden.
    return result._replace(constant=UNKNOWN) if isinstance(bound, Instance) and bound.is_assumed else result


def _is_implemented(frame: Frame) -> bool:
    body = frame.definition.node.body if frame.definition else []
    last = body[-1] if isinstance(body, list) and body else None
    is_abstract = isinstance(last, ast.Raise) and last.exc is not None and last_name(last.exc) == "NotImplementedError"
    return (
        not is_abstract
        and not isinstance(last, ast.Pass)
        and not isinstance(getattr(last, "value", None), ast.Constant)
    )


def _split_of(control: Control, frame: Frame) -> ranks.Split | None:
    if control.variance is None or control.variance is frame.entered.variance:
        return None
    return ranks.split_among(control.variance, control.active, frame.entered.active)


def _hand_back(run: Run, frame: Frame, definition: Definition, node: ast.Call) -> None:
    """What it changed in place, the caller sees too."""
    if not frame.changed:
        return
    ordered = [each.arg for each in definition.node.args.args][definition.bound is not None :]
    given = dict(zip(ordered, node.args, strict=False)) | {each.arg: each.value for each in node.keywords if each.arg}
    for name in (frame.changed - frame.rebound) & given.keys() & frame.scope.variables.keys():
        if dotted(given[name]):
            places.replace(run, given[name], frame.scope.variables[name])


def _call_decorated(run: Run, definition: Definition, arguments: Arguments, node: Site) -> Value:
    """The user's own decorators are applied. Any other is taken to pass the call on."""
    function = Value(ref=definition._replace(undecorated=True, bound=None))
    plain = function
    with run.aside(200), run.inside(Frame(definition.scope)):
        for decorator in reversed(getattr(definition.node, "decorator_list", [])):
            applied = None if names.MAIN_ONLY_DECORATOR.fullmatch(last_name(decorator)) else run.evaluate(decorator)
            if applied and isinstance(applied.ref, Definition):
                wrapper = run.call(applied, Arguments([function]), decorator)
                function = wrapper if isinstance(wrapper.ref, Definition) else function
    if function is plain or not isinstance(function.ref, Definition):
        return _call_definition(run, definition._replace(undecorated=True), arguments, node)
    hazards = len(run.hazards)
    positional = [*filter(None, [definition.bound]), *arguments.positional]
    result = _call_definition(run, function.ref, arguments._replace(positional=positional), node)
    run.hazards[hazards:] = [
        at_the_decorated(each, function.ref.node, definition.node) for each in run.hazards[hazards:]
    ]
    return result
