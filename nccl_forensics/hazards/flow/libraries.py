"""Calls into code that is not the user's, by the tables in `library`."""

import ast
import builtins
import functools
import re

from ..library import collectives, names, variation
from ..library import objects as library
from ..library.collectives import ALONE, BARRIER, BUFFERS, SHARDED, Entry
from ..syntax import dotted, last_name
from . import models, objects, origins, places, ranks, sequences
from .arguments import Arguments, computed_from, unseen
from .branches import Outcome, branch
from .state import Run
from .values import (
    AGREED,
    NOTHING,
    RAGGED,
    UNKNOWN,
    Definition,
    Instance,
    Value,
    agreed,
    derived,
    doubted,
    element_of,
    strongest,
)

_KEEP_CONSTANTS = {"int": int, "bool": bool, "float": float, "str": str}


def call_function(run: Run, function: Value, arguments: Arguments, node: ast.Call) -> Value:
    path = function.ref if isinstance(function.ref, str) else ""
    name = path.rpartition(".")[2] or last_name(node)
    if function.kind and not path:
        models.enter_model(run, function, node)
        return models.model_output(function, computed_from(arguments))
    if entry := _function_entry(path, name):
        return _collective(run, entry, NOTHING, arguments, node)
    if maker := objects.maker_of(path):
        return models.made(run, maker, name, arguments, node)
    readers = (origins.of_the_job, origins.of_the_machine, origins.of_chance, _handed_a_function, _of_python)
    known = next(filter(None, (read(run, path, name, arguments, node) for read in readers)), None)
    made = known or sequences.of_function(run, name, arguments, node) or _unknown(run, function, path, arguments, node)
    return sequences.shaped(made, arguments, variation.SHAPE_AT[path]) if path in variation.SHAPE_AT else made


@functools.lru_cache(2**12)
def _function_entry(path: str, name: str) -> Entry | None:
    packages = (entries for package, entries in collectives.FUNCTIONS.items() if path.startswith(package + "."))
    return next((entries[name] for entries in packages if name in entries), None)


def _handed_a_function(run: Run, path: str, name: str, arguments: Arguments, node: ast.Call) -> Value | None:
    if path == "signal.signal" and (handler := arguments.get(1)):
        signalled = Value(run.origin("signal", node, "a signal reaches the ranks at different moments"))
        start, hazards = len(run.trace), len(run.hazards)
        branch(
            run, signalled, node, lambda: Outcome(run.call(handler, Arguments(is_open=True), node.args[-1])), Outcome
        )
        del run.trace[start:]
        run.hazards[hazards:] = [each for each in run.hazards[hazards:] if each.guard_line == node.lineno]
        return NOTHING
    function = arguments.get(0, "fn", "function")
    if function is None or not isinstance(function.ref, Definition):
        return None
    if name in library.LAUNCHERS:
        given = [*((arguments.get(1, "args") or NOTHING).parts or {}).values()]
        rank = [ranks.by_name("rank", run.file.name, node.lineno) or NOTHING] * library.LAUNCHERS[name]
        return run.call(function, Arguments([*rank, *given], is_open=not given), node.func)
    return function if name == "compile" else None


def _of_python(run: Run, path: str, name: str, arguments: Arguments, node: ast.Call) -> Value | None:
    first = arguments.get(0)
    if first is None:
        return None
    if name in ("hasattr", "isinstance") and first.kind in library.WRAPPERS:
        return models.asks_for_the_wrapper(first, arguments.get(1) or NOTHING)
    if name in variation.ALIKE_EVERYWHERE:
        return NOTHING
    if path in _KEEP_CONSTANTS:
        return _converted(path, first)
    if path == "getattr" and isinstance(key := (arguments.get(1) or NOTHING).constant, str):
        return objects.attribute(run, first, key, node)._replace(
            constant=UNKNOWN if not names.IS_DISTRIBUTED.fullmatch(key) else True
        )
    if path == "len":
        return sequences.length_of(run, first, node)
    if name in ("min", "ceil"):
        is_capped = name == "min" and any(AGREED in each.traits and not each.content for each in arguments.positional)
        return agreed(NOTHING) if is_capped else derived(*arguments.positional).having(RAGGED)
    if path == "torch.compile" or name == "convert_sync_batchnorm":
        return first if path == "torch.compile" else first.having(BUFFERS, models.SYNCS_NORMS)
    return None


def _converted(name: str, value: Value) -> Value:
    def convert(constant: object) -> object:
        is_a_number = isinstance(constant, int) or (
            isinstance(constant, str) and constant.isdecimal() and len(constant) < 9
        )
        return _KEEP_CONSTANTS[name](constant) if is_a_number else constant if name == "int" else UNKNOWN

    return ranks.computed(convert, ranks.truth_of(value) if name == "bool" else value)


def _unknown(run: Run, function: Value, path: str, arguments: Arguments, node: ast.Call) -> Value:
    name = last_name(node)
    run.files_written += bool(variation.WRITES_FILES.search(name))
    if names.SOUNDS_COLLECTIVE.search(name):
        op = BARRIER if re.search("barrier|wait", name) else None
        run.communicate(run.reach(op, f"{dotted(node.func) or name}()", node, sure=False))
    if names.SOUNDS_AGREED.search(name) and not _is_transparent(path):
        for each in node.args[:1]:
            places.agree(run, each)
        return agreed(NOTHING)
    is_plain = _is_transparent(path) or names.MODEL.search(name) or (function.content and function.content.sure)
    result = computed_from(arguments, function) if is_plain else unseen(arguments)
    return result.having(*traits) if (traits := models.traits_by_setting(arguments.keywords)) else result


def _is_transparent(path: str) -> bool:
    return hasattr(builtins, path) or path.partition(".")[0] in variation.TRANSPARENT


def is_a_wrappers_own(owner: Value, name: str) -> bool:
    return owner.kind in library.WRAPPERS and name in collectives.METHODS.get(owner.kind, {})


def call_method(run: Run, owner: Value, name: str, arguments: Arguments, node: ast.Call) -> Value:
    assert isinstance(node.func, ast.Attribute)
    entry = collectives.METHODS.get(owner.kind, {}).get(name)
    if (isinstance(owner.ref, str) and "." in owner.ref) or _is_a_package(run, owner, node.func.value):
        return call_function(run, Value(ref=f"{owner.ref}.{name}"), arguments, node)
    if library.TAKES_LOADERS.get(owner.kind) == name:
        models.fit(run, arguments, node)
    if entry := entry or collectives.ANY_OBJECT.get(name):
        return _collective(run, entry, owner, arguments, node)
    if name == "backward":
        return models.backward(run, owner, arguments, node)
    if name in library.PREPARERS.get(owner.kind, ()):
        return models.prepared(run, owner, arguments, node)
    run.evaluations += name == "eval"
    if name in library.KEEPS_THE_OBJECT or name in ("item", "detach"):
        return owner if name != "item" else owner._replace(size=None, element=None, parts=None, kind="")
    return _of_an_object(run, owner, name, arguments, node) or _of_data(run, owner, name, arguments, node)


def _is_a_package(run: Run, owner: Value, node: ast.expr) -> bool:
    """A name that a paste never defines may be a module or a variable."""
    if not isinstance(owner.ref, str):
        return False
    scope = run.frame.scope
    while scope.outer and dotted(node) not in scope.variables:
        scope = scope.outer
    return dotted(node) in scope.variables or owner.ref in (*variation.TRANSPARENT, "time")


def _of_an_object(run: Run, owner: Value, name: str, arguments: Arguments, node: ast.Call) -> Value | None:
    first = arguments.get(0) or NOTHING
    if name == "unwrap_model":
        return (first.parts or {}).get("module", NOTHING) if SHARDED not in first.traits else first
    if owner.kind == "accelerator" and name in variation.SPLITS:
        return sequences.of_method(run, first, name, arguments, node)
    if name == "launch" and isinstance(first.ref, Definition):
        return run.call(first, Arguments([owner, *arguments.positional[1:]]), node.func)
    if name in variation.GENERATORS:
        assert isinstance(node.func, ast.Attribute)
        places.replace(run, node.func.value, generator := origins.generator(run, arguments, node))
        return generator
    if library.REGISTERS_A_HOOK.fullmatch(name) and isinstance(first.ref, Definition):
        return run.call(first, Arguments(is_open=True), node.func)  # it stands for the calls that are to come
    if name == "forward":
        return run.call(owner, arguments, node)
    if owner.kind == "metric" or name in variation.ALIKE_EVERYWHERE:
        return Value(traits=owner.traits & {SHARDED})
    if name in variation.SIZES:
        return objects.size_of(owner)
    if name in variation.FILE_TESTS or name in variation.READS_FILES or name.startswith("read_"):
        return origins.of_the_machine(
            run,
            "",
            "open" if name.startswith("read_") else name,
            Arguments([owner, *arguments.positional][owner.content is None and name == "glob" :]),
            node,
        )
    return ranks.by_name(name, run.file.name, node.lineno)


def _of_data(run: Run, owner: Value, name: str, arguments: Arguments, node: ast.Call) -> Value:
    assert isinstance(node.func, ast.Attribute)
    if name in variation.GROWS or name in variation.CHANGES:
        return _change(run, owner, name, arguments, node.func.value)
    if known := sequences.of_method(run, owner, name, arguments, node):
        return known
    if names.SOUNDS_AGREED.search(name):
        places.agree(run, node.func.value)
    result = _unknown(run, Value(owner.content, traits=owner.traits), "", arguments, node)
    if AGREED in result.traits and not result.content:
        return result
    content = strongest((owner.variance, result.content))
    return result._replace(
        content=content, size=owner.size or result.size, traits=result.traits | derived(owner).traits
    )


def _change(run: Run, owner: Value, name: str, arguments: Arguments, node: ast.expr) -> Value:
    if isinstance(owner.ref, Instance) or owner.kind not in ("", "list", "dict"):
        return NOTHING
    given = arguments.positional[-1] if arguments.positional else computed_from(arguments)
    is_many = name in ("extend", "update")
    changed = places.with_item(owner, element_of(given) if name == "extend" else derived(given) if is_many else given)
    if name == "setdefault":
        changed = places.with_key(run, changed, arguments.get(0) or NOTHING, node)
    elif name in variation.GROWS and owner.kind:
        often = run.repetition and run.repetition.through(run.step(node, "grows more on some ranks"))
        distinct = given.content if name == "add" else None
        changed = changed._replace(size=strongest((owner.size, often, given.size if is_many else distinct)))
    elif name in variation.GROWS:
        changed = changed._replace(content=strongest((owner.content, doubted(changed.content))))  # it may reduce
    places.replace(run, node, changed)
    if isinstance(node, ast.Subscript):
        places.replace(run, node.value, places.with_key(run, run.evaluate(node.value), run.evaluate(node.slice), node))
    return changed if name in variation.CHANGES else NOTHING


def _collective(run: Run, entry: Entry, owner: Value, arguments: Arguments, node: ast.Call) -> Value:
    if ALONE in owner.traits or not _is_asked_for(entry, arguments):
        return computed_from(arguments)
    traits = computed_from(arguments, owner).traits
    if traits >= {SHARDED, library.WANTS_FULL_STATE}:
        traits |= {collectives.GATHERS_STATE}
    sure = not entry.needs or not traits.isdisjoint(entry.needs)
    if owner.kind == "fsdp" and run.file.mentions(library.SAVES_SHARDS):
        sure = False
    group = arguments.get(entry.group_at, "group", "process_group")
    is_whole = group is None or group.constant is None or str(group.ref).endswith(".WORLD")
    keyword = f"{entry.only_with}=True" if entry.only_with else ""
    reach = run.reach(entry.op, f"{dotted(node.func) or last_name(node)}({keyword})", node, sure)
    run.communicate(reach._replace(in_subgroup=not is_whole or (arguments.is_open and entry.group_at is not None)))
    if entry.agrees in ("first", "both"):
        for each in node.args[:1] or [keyword.value for keyword in node.keywords[:1]]:
            places.agree(run, each)
    return (
        agreed(NOTHING)
        if entry.agrees
        else Value(traits=traits & {SHARDED})
        if entry.op is None
        else computed_from(arguments)
    )


def _is_asked_for(entry: Entry, arguments: Arguments) -> bool:
    wanted, unwanted = (arguments.keywords.get(keyword or "") for keyword in (entry.only_with, entry.unless))
    return (not entry.only_with or (wanted is not None and wanted.constant is True)) and (
        unwanted is None or unwanted.constant is False
    )
