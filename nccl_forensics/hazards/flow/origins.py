"""The library calls where a difference between ranks arises: the rank, the machine and chance."""

import ast

from ..library import variation
from ..syntax import Function, calls_in, last_name
from . import ranks
from .arguments import Arguments, computed_from
from .state import Run
from .values import (
    NOTHING,
    READING,
    Value,
    derived,
    strongest,
)


def setting(run: Run, key: Value, node: ast.expr) -> Value:
    """An environment variable."""
    value = ranks.by_name(str(key.constant), run.file.name, node.lineno) or NOTHING
    return ranks.computed(str, value) if value.ranks else value


def of_the_job(run: Run, path: str, name: str, arguments: Arguments, node: ast.Call) -> Value | None:
    if path in ("os.environ.get", "os.getenv") and arguments.positional:
        return setting(run, arguments.positional[0], node)
    value = ranks.by_name(name, run.file.name, node.lineno)
    group = arguments.get(0, "group")
    if value and value.ranks and group and group.constant is not None and name == "get_rank":
        return value._replace(ranks=value.ranks._replace(numbering="unknown"))  # the rank within some group
    return value


def of_the_machine(run: Run, path: str, name: str, arguments: Arguments, node: ast.Call) -> Value | None:
    if path in variation.VARYING:
        source, note = variation.VARYING[path]
        return Value(run.origin(source, node, note)).having(READING)
    given = derived(*arguments.positional[:1]).content
    if name in variation.LISTS_FILES and given and given.source == "rank":
        own = run.origin("data", node, "each rank lists its own files", given.sure)
        return Value(own, own, kind="list", element=Value(own))
    if name in variation.FILE_TESTS:
        # On a shared file system all ranks see the same, unless one of them is writing.
        variance = strongest(
            (given, run.origin("file", node, "each rank asks its own file system", _is_toggled(run, node)))
        )
        return Value(variance and variance._replace(source="file") if name.startswith(("ex", "is")) else None)
    if name in variation.READS_FILES and given:
        own = run.origin("data", node, "each rank reads its own file", given.sure)
        return Value(own, own, element=Value(own)) if given.source == "rank" else Value(given, given.doubted)
    return None


def _is_toggled(run: Run, test: ast.Call) -> bool:
    """Whether the function that asks for a file also removes or makes that very file, as with a flag."""
    function = run.frame.definition.node if run.frame.definition else None
    calls = calls_in(function.body) if isinstance(function, Function) else ()
    return any(last_name(call) in variation.TOGGLES_A_FILE and _path_in(call) == _path_in(test) for call in calls)


def _path_in(call: ast.Call) -> str:
    return ast.unparse(call.args[0] if call.args else getattr(call.func, "value", call))


def of_chance(run: Run, path: str, name: str, arguments: Arguments, node: ast.Call) -> Value | None:
    if seeded := variation.SEEDS.get(path) or (tuple(variation.RANDOM) if name in variation.SEEDS_ALL else ()):
        own = arguments.get(None, "device_specific")
        seed = (
            derived(*arguments.positional, *arguments.keywords.values())
            if own is None
            else ranks.by_name("rank", run.file.name, node.lineno)
        )
        for module in seeded:
            run.store(run.generators, module, seed or NOTHING)
        return NOTHING
    if name in variation.GENERATORS:
        return generator(run, arguments, node)
    module = path.rpartition(".")[0]
    if name not in variation.RANDOM.get(module, ()) or "generator" in arguments.keywords:
        return None
    seed = run.generators.get(module)
    if seed and not seed.content:
        return computed_from(arguments)
    note = "each rank draws its own random numbers" + ("" if seed else ", since nothing seeds them")
    return Value(run.origin("random", node, note, sure=seed is not None or run.sees_the_start))


def generator(run: Run, arguments: Arguments, node: ast.Call) -> Value:
    seed = computed_from(arguments).content
    is_seeded_alike = seed is None and (node.args or node.keywords)
    return (
        NOTHING
        if is_seeded_alike
        else Value(
            run.origin(
                "random",
                node,
                "each rank has its own seed" if seed else "nothing seeds this generator",
                seed is None or seed.sure,
            )
        )
    )
