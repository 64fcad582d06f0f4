"""How long a sequence is on each rank, after slicing, filtering and loading."""

import ast

from ..library import names, variation
from ..library.collectives import BROADCAST
from ..model import UNEQUAL_SHARES, Reach, Variance
from ..syntax import last_name, sounds_like_evaluation, span
from . import objects
from .arguments import Arguments
from .state import Node, Run
from .values import (
    AGREED,
    EVEN,
    NOTHING,
    OPTIONAL,
    PREPARED,
    RAGGED,
    UNKNOWN,
    WORLD,
    Definition,
    Instance,
    Value,
    derived,
    doubted,
    element_of,
    holding,
    item_of,
    joined,
    strongest,
)

_FILTERS = "keeps a different number of items on each rank"


def is_by_rank(value: Value) -> bool:
    return value.content is not None and value.content.source == "rank"


def share(run: Run, whole: Value, node: Node, is_unequal: bool = True) -> Value:
    """This rank's part of it. Where the world size went into the whole, it has been padded or trimmed to fit."""
    own = run.origin("data", node, "each rank takes its own items")
    size = run.origin("data", node, UNEQUAL_SHARES) if is_unequal and WORLD not in whole.traits else None
    element = element_of(whole)
    element = element._replace(content=strongest((element.content, own)), constant=UNKNOWN, ranks=None, parts=None)
    return Value(own, strongest((size, whole.size)), kind="list", traits=whole.traits - {EVEN}, element=element)


def filtered(run: Run, whole: Value, test: Variance | None, node: Node) -> Value:
    """The filter is the line to edit, so the path starts there."""
    own = element_of(whole).content
    size = test and run.origin("data", node, _FILTERS, test.sure or bool(own and own.sure and own.source != "rank"))
    if size is None:
        return whole._replace(parts=None, constant=UNKNOWN, ranks=None)
    element = element_of(whole)
    element = element._replace(content=strongest((element.content, size)))
    return Value(
        element.content, strongest((size, whole.size)), kind="list", traits=whole.traits - {EVEN}, element=element
    )


def limited(whole: Value, count: Value) -> Value:
    """A limit that is the same on all ranks is taken to be one that all reach."""
    return whole._replace(size=count.content, parts=None, constant=UNKNOWN, ranks=None).having(*count.traits)


def shaped(tensor: Value, arguments: Arguments, position: int) -> Value:
    """Whatever a new tensor is filled with, it is as long as it was asked to be."""
    shape = arguments.keywords.get("size") or (arguments.positional[position] if arguments.positional else None)
    if shape is None or tensor.content is None or arguments.is_open:
        return tensor
    length = (shape.parts or {}).get(0, shape)
    return tensor._replace(size=length.content, element=Value(tensor.content))


def sliced(run: Run, whole: Value, bounds: ast.Slice, node: ast.expr) -> Value:
    start, stop, stride = (run.evaluate(each) if each else None for each in (bounds.lower, bounds.upper, bounds.step))
    return between(run, whole._replace(element=element_of(whole)), start, stop, stride, node)


def between(run: Run, whole: Value, start: Value | None, stop: Value | None, stride: Value | None, node: Node) -> Value:
    if start and is_by_rank(start):
        if stride:
            return share(run, whole.having(*stop.traits) if stop else whole, node)
        return share(run, whole, node, is_unequal=stop is None or RAGGED in start.traits | stop.traits)
    if stop and stop.constant is not None and not (isinstance(stop.constant, int) and stop.constant < 0):
        is_a_window = start is not None and start.content is not None
        return limited(whole, stop._replace(content=doubted(stop.content)) if is_a_window else stop)
    return whole._replace(parts=None, constant=UNKNOWN, ranks=None)


def indexed(run: Run, whole: Value, key: Value, node: ast.Subscript) -> Value:
    if whole.kind == "cuts" and is_by_rank(key):
        return share(run, element_of(whole), node)
    if _is_a_mask(node.slice) and key.content:
        return filtered(run, whole, key.content, node)._replace(kind="")
    element = whole.element or (element_of(whole) if whole.kind == "list" else item_of(whole))
    if not key.content:
        return element
    content = doubted(key.content) if whole.kind == "dict" else key.content
    return element._replace(
        content=strongest((element.content, content)), size=element.size or key.size, constant=UNKNOWN, ranks=None
    )


def _is_a_mask(key: ast.expr) -> bool:
    return (
        isinstance(key, ast.Compare | ast.UnaryOp | ast.BinOp)
        and any(isinstance(each, ast.Compare | ast.Invert) for each in ast.walk(key))
    ) or last_name(key).endswith(("mask", "keep", "valid", "bool"))


def concatenated(op: ast.operator, left: Value, right: Value) -> Value:
    items, other = (left, right) if left.kind == "list" else (right, left)
    is_repeated = isinstance(op, ast.Mult)
    size = strongest((items.size, other.content if is_repeated else other.size))
    if AGREED in other.traits or (items.size and other.size):
        size = doubted(size)  # padded, to make up the difference
    element = element_of(items) if is_repeated else joined(element_of(items), element_of(other))
    content = strongest((items.content, None if is_repeated else other.content))
    return Value(content, size, kind="list", traits=derived(left, right).traits, element=element)


def iterated(run: Run, value: Value, node: ast.expr) -> Value:
    """The sequence that a loop over it sees."""
    if isinstance(value.ref, Instance) and value.kind != "loader":
        return _by_its_methods(run, value, node)
    name = last_name(node) if isinstance(node, ast.Name | ast.Attribute) else ""
    if value.is_opaque and not value.element and not value.content and names.BATCHES.search(name):
        # Each rank may well evaluate on all the data.
        own = run.origin("data", node, "each rank gets its own batches", not sounds_like_evaluation(name))
        return value._replace(element=Value(own))
    return value


def begun(run: Run, items: Value, node: ast.expr) -> Value:
    if PREPARED not in items.traits or items.kind not in ("loader", "stream"):
        return items
    run.communicate(Reach(BROADCAST, "a pass over a prepared loader", (run.place(node),), span(node), True))
    return items._replace(traits=items.traits - {PREPARED})


def _by_its_methods(run: Run, value: Value, node: ast.expr) -> Value:
    def result_of(name: str, *given: Value) -> Value | None:
        method = objects.member(run, value, name, node)
        return run.call(method, Arguments(given), node) if method else None

    if stream := result_of("__iter__"):
        return Value(stream.content, stream.size, kind="stream", traits=stream.traits, element=element_of(stream))
    with run.under(run.control.within("loop")):
        length, item = result_of("__len__") or NOTHING, result_of("__getitem__", NOTHING) or NOTHING
    element = Value(item.variance, item.size, traits=item.traits & {OPTIONAL})
    return Value(item.variance, length.content, kind="list", traits=length.traits, element=element)


def length_of(run: Run, value: Value, node: ast.expr) -> Value:
    method = objects.member(run, value, "__len__", node) if isinstance(value.ref, Instance) else None
    return run.call(method, Arguments(), node) if method else objects.size_of(value)


def loader(run: Run, arguments: Arguments, node: ast.Call) -> Value:
    dataset = iterated(run, arguments.get(0, "dataset") or NOTHING, node)
    given = arguments.get(None, "batch_sampler", "sampler")
    sampler = iterated(run, given, node) if given and given.constant is not None else None
    shuffle = arguments.get(2, "shuffle")
    may_differ = sampler is not None or arguments.is_open or (shuffle is not None and shuffle.constant is not False)
    own = run.origin(
        "data", node, "each rank gets its own batches", sure=shuffle is not None and "torch" not in run.generators
    )
    content = strongest((sampler and sampler.content, dataset.content, own if may_differ else None))
    if content and content.source == "random":  # to the loop it is data, however it was made
        content = content._replace(source="data")
    counted = sampler or dataset
    traits = (counted.traits & {EVEN}) | {dataset.kind}
    return Value(
        content,
        counted.size,
        kind="loader",
        traits=frozenset(traits),
        element=_batch(run, dataset, content, arguments, node),
    )


def _batch(run: Run, dataset: Value, content: Variance | None, arguments: Arguments, node: ast.Call) -> Value:
    """A collate function that drops samples may leave a rank with nothing."""
    collate = arguments.get(None, "collate_fn")
    if collate is None or not isinstance(collate.ref, Definition):
        return Value(content)
    sample = element_of(dataset)._replace(content=content)
    batch = run.call(collate, Arguments([Value(content, kind="list", element=sample)]), node.func)
    return Value(content, batch.size, traits=batch.traits & {OPTIONAL})


def _even_sampler(run: Run, arguments: Arguments, node: ast.Call) -> Value:
    dataset = iterated(run, arguments.get(0, "dataset") or NOTHING, node)
    own = run.origin("data", node, "each rank gets its own batches")
    return Value(own, dataset.size, kind="list", traits=frozenset(() if dataset.size else {EVEN}), element=Value(own))


def _range(run: Run, arguments: Arguments, node: ast.Call) -> Value:
    start, stop, stride = (*arguments.positional, None, None, None)[:3]
    if stop is None:
        return limited(Value(kind="list"), start or NOTHING)
    if start and is_by_rank(start):
        return between(run, Value(kind="list"), start, stop, stride, node)
    return limited(Value(kind="list"), derived(*arguments.positional))


def _islice(run: Run, whole: Value, arguments: Arguments, node: ast.Call) -> Value:
    bounds = arguments.positional[1:]
    start, stop, stride = (None, *bounds, None)[:3] if len(bounds) == 1 else (*bounds, None, None, None)[:3]
    return between(run, whole, start, stop, stride, node)


def _zipped(sequences: list[Value]) -> Value:
    """It ends with the shortest, and a range among them is a limit."""
    is_limited = any(each.kind == "list" and not each.variance for each in sequences)
    element = holding(dict(enumerate(map(element_of, sequences))), "list")
    size = None if is_limited else strongest(each.size for each in sequences)
    return Value(element.content, size, kind="stream", traits=derived(*sequences).traits, element=element)


def _next(stream: Value, arguments: Arguments) -> Value:
    element = element_of(stream)
    if len(arguments.positional) < 2 or not stream.size:
        return element
    return element._replace(size=stream.size, constant=UNKNOWN).having(OPTIONAL)


def of_function(run: Run, name: str, arguments: Arguments, node: ast.Call) -> Value | None:
    """The result of a function that makes or passes on a sequence. None for any other."""
    if maker := {
        "range": _range,
        "trange": _range,
        "arange": _range,
        "DataLoader": loader,
        "StatefulDataLoader": loader,
    }.get(name):
        return maker(run, arguments, node)
    if name in variation.EVEN_SAMPLERS:
        return _even_sampler(run, arguments, node)
    if name in ("list", "set", "deque", "dict", "defaultdict", "Counter", "OrderedDict") and not (
        node.args and name != "defaultdict"
    ):
        return holding(dict(arguments.keywords), "list" if name in ("list", "set", "deque") else "dict")
    if not arguments.positional or len(arguments.positional) != len(node.args):
        return None
    if name == "zip":
        return _zipped([iterated(run, *each) for each in zip(arguments.positional, node.args, strict=True)])
    return _of_one(run, name, arguments, node)


def _of_one(run: Run, name: str, arguments: Arguments, node: ast.Call) -> Value | None:
    index = -1 if name in ("filter", "map", "Subset") else 0
    if name not in _TAKE_A_SEQUENCE:
        return None
    whole = iterated(run, arguments.positional[index], node.args[index])
    if name == "enumerate":
        return whole._replace(
            kind="stream", parts=None, constant=UNKNOWN, element=holding({0: NOTHING, 1: element_of(whole)}, "list")
        )
    if name == "islice":
        return _islice(run, whole, arguments, node)
    if name == "iter":
        return begun(run, whole, node)
    if name == "next":
        return _next(whole, arguments)
    return of_method(run, whole, name, Arguments(arguments.positional[1:], arguments.keywords), node) or _passed_on(
        whole, name
    )


def _passed_on(whole: Value, name: str) -> Value:
    """A tensor is true by its content, and a copy of a loader is still one."""
    is_a_tensor = name in ("tensor", "as_tensor", "array", "stack", "cat", "from_numpy")
    kind = "" if is_a_tensor else whole.kind if name in ("tqdm", "iter", "copy", "deepcopy", "dict") else "list"
    is_a_scalar = is_a_tensor and whole.kind != "list"
    element = whole.element if is_a_tensor or kind == "dict" else element_of(whole)
    return (
        whole
        if is_a_scalar
        else whole._replace(
            kind=kind, element=element, constant=UNKNOWN, ranks=None, parts=whole.parts if name != "sorted" else None
        )
    )


def of_method(run: Run, whole: Value, name: str, arguments: Arguments, node: ast.Call) -> Value | None:
    if name in variation.SELECTS:
        return filtered(run, whole, whole.content, node)
    if name in variation.LIMITS:
        count = arguments.get(0) or NOTHING
        return limited(whole, Value(count.size) if name == "select" else count)
    if name in variation.CUTS:
        return Value(kind="cuts", element=whole) if WORLD in derived(*arguments.positional).traits else None
    if name in variation.SPLITS:
        is_padded = (arguments.get(None, "apply_padding") or Value(constant=False)).constant is not False
        return share(run, whole, node, is_unequal=not is_padded)
    return _of_a_dictionary(whole, name, arguments)


def _of_a_dictionary(whole: Value, name: str, arguments: Arguments) -> Value | None:
    if name not in ("items", "keys", "values", "get", "pop"):
        return None
    key, item = Value(whole.size), whole.element or item_of(whole)
    if name in ("get", "pop"):
        constant = (arguments.get(0) or NOTHING).constant
        return (whole.parts or {}).get(constant, item)._replace(constant=UNKNOWN) if isinstance(constant, str) else item
    element = {"keys": key, "values": item}.get(name) or holding({0: key, 1: item}, "list")
    return Value(element.content, whole.size, kind="list", traits=whole.traits, element=element)


_TAKE_A_SEQUENCE = {
    "enumerate", "islice", "next", "map", "Subset", "cycle",
    *variation.KEEPS_ITEMS, *variation.SELECTS, *variation.CUTS, *variation.SPLITS,
}  # fmt: skip
