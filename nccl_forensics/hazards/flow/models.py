"""Models, trainers and their wrappers: how they are made, and what a pass through one communicates."""

import ast
import re

from .. import findings
from ..library import collectives, names
from ..library import objects as library
from ..library.collectives import ALLGATHER, ALLREDUCE, ALONE, BUFFERS, SHARDED
from ..syntax import dotted, last_name
from . import objects, places, sequences
from .arguments import Arguments, computed_from
from .state import Control, Run
from .values import (
    EVEN,
    NOTHING,
    PREPARED,
    WRAPPED,
    Class,
    Instance,
    Table,
    Value,
    holding,
    strongest,
)

_BATCH_NORM = "batch norm"
SYNCS_NORMS = "syncs norms"
_WITHOUT_PARAMETERS = "without parameters"
_HAS_PARAMETERS = re.compile(r"Linear|Conv|Embedding|Norm|Attention|Transformer|LSTM|GRU|RNN|Sequential|Module")


def traits_by_setting(settings: Table) -> list[str]:
    given = ((settings[name].constant, library.SETTINGS[name]) for name in settings.keys() & library.SETTINGS.keys())
    return [trait for constant, rows in given for wanted, trait in rows if _fits(constant, wanted)]


def _fits(constant: object, wanted: object) -> bool:
    if isinstance(wanted, re.Pattern):
        return isinstance(constant, str) and bool(wanted.search(constant))
    return bool(constant) if wanted is ... else constant == wanted


def made(run: Run, maker: library.Maker, name: str, arguments: Arguments, node: ast.Call) -> Value:
    traits = computed_from(arguments).traits.union(maker.traits, traits_by_setting(arguments.keywords)) - {WRAPPED}
    if maker.kind == "module" and not _HAS_PARAMETERS.search(name):
        traits |= {_WITHOUT_PARAMETERS}
    elif maker.kind == "module":
        traits = traits - {_WITHOUT_PARAMETERS} | ({_BATCH_NORM} if "BatchNorm" in name else set())
    if not maker.wraps:
        _train_on(run, arguments.get(None, "train_dataset"), traits, node)
        element = Value(kind="module") if name in library.HOLDS_MODULES else None
        return Value(kind=maker.kind, traits=traits, element=element)
    model = _wrapped(run, arguments.get(0, "module", "model") or NOTHING, maker.kind, traits)
    if arguments.keywords.keys() & {"broadcast_buffers", "forward_sync_buffers"}:
        model = model._replace(traits=model.traits - {BUFFERS})
    if maker.kind == "fsdp2" and node.args:
        places.replace(run, node.args[0], model)
    elif "init_sync" not in arguments.keywords and maker.kind != "fsdp":
        run.communicate(
            run.reach(None, f"{dotted(node.func)}()", node)._replace(in_subgroup="process_group" in arguments.keywords)
        )
    return holding({0: model, 1: NOTHING, 2: NOTHING, 3: NOTHING}, "list") if maker.kind == "engine" else model


def _wrapped(run: Run, model: Value, kind: str, traits: frozenset[str]) -> Value:
    files = {run.file, *([model.ref.of.scope.file] if isinstance(model.ref, Instance) else [])}
    if any(file.mentions(library.HAS_BUFFERS) for file in files):
        traits |= {BUFFERS}
    return Value(
        ref=model.ref if isinstance(model.ref, Instance) else None,
        kind=kind,
        traits=traits | model.traits,
        parts={"module": model},
    )


def prepared(run: Run, owner: Value, arguments: Arguments, node: ast.Call) -> Value:
    """Each argument comes back in its place."""
    named = zip(arguments.positional, [*map(last_name, node.args), *[""] * len(arguments.positional)], strict=False)
    parts = [_prepared_one(run, owner, value, name, node) for value, name in named]
    if any(part.kind == "ddp" for part in parts):
        run.communicate(run.reach(None, f"{dotted(node.func)}() of a model", node))
    return parts[0] if len(parts) == 1 else holding(dict(enumerate(parts)), "list")


def _prepared_one(run: Run, owner: Value, value: Value, name: str, node: ast.Call) -> Value:
    if value.kind == "loader" or (value.is_opaque and names.BATCHES.search(name)):
        own = strongest((value.content, run.origin("data", node, "each rank gets its own batches")))
        is_accelerate = owner.kind == "accelerator"
        # Accelerate has rank 0 read a stream for all.
        is_dispatched = is_accelerate and "stream" in value.traits and library.READS_ALONE not in owner.traits
        size = None if is_dispatched else value.size
        if library.UNPADDED in owner.traits and not is_dispatched:
            size = size or run.origin("data", node, "with even_batches=False, some ranks may get a batch fewer")
        traits = {PREPARED} if is_accelerate else set()
        if value.kind == "loader" and not size and (is_dispatched or "stream" not in value.traits):
            traits.add(EVEN)
        return Value(own, size, kind="loader", traits=frozenset(traits), element=Value(own))
    is_a_model = value.kind in ("module", "lightning_module") or (value.is_opaque and names.MODEL.search(name))
    return _wrapped(run, value, "ddp", owner.traits) if is_a_model else value


def _train_on(run: Run, dataset: Value | None, traits: frozenset[str], node: ast.Call) -> None:
    """The Trainer has rank 0 read a stream for all, unless it is told not to."""
    items = dataset and sequences.iterated(run, dataset, node)
    if items and items.size:
        is_dispatched = items.kind == "stream" and library.READS_ALONE not in traits
        run.hazards += findings.in_a_trainers_loop(run.place(node), items.size.doubted if is_dispatched else items.size)


def fit(run: Run, arguments: Arguments, node: ast.Call) -> None:
    loader = arguments.get(1, "train_dataloaders")
    if loader and loader.kind == "loader" and loader.size:
        is_limited = run.file.mentions(library.LIMITS_BATCHES)
        run.hazards += findings.in_a_trainers_loop(run.place(node), loader.size.doubted if is_limited else loader.size)


def enter_model(run: Run, model: Value, node: ast.expr | ast.stmt) -> Control:
    """Note what calling it communicates. Gives the control under which its forward pass runs."""
    name = ast.unparse(node.func) if isinstance(node, ast.Call) else "model"
    if model.kind in collectives.FORWARD:
        _forward(run, model, name, node)
    elif SYNCS_NORMS in run.control.contexts and _BATCH_NORM in model.traits:
        run.communicate(run.reach(ALLGATHER, f"the SyncBatchNorm in {name}", node)._replace(role="forward"))
    elif "parameters" in run.control.contexts and _has_parameters(model):
        run.communicate(run.reach(f"USE {name}", name, node)._replace(role="parameters"))
    if model.kind not in library.WRAPPERS or "no_grad" in run.control.contexts:
        return run.control
    control = run.control.within(SYNCS_NORMS) if SYNCS_NORMS in model.traits else run.control
    return (
        control.within("parameters") if SHARDED in model.traits or library.FINDS_UNUSED not in model.traits else control
    )


def _forward(run: Run, model: Value, name: str, node: ast.expr | ast.stmt) -> None:
    entry = collectives.FORWARD[model.kind]
    sure = not entry.needs or not model.traits.isdisjoint(entry.needs)
    if ALONE not in model.traits and (sure or model.kind != "metric"):
        is_buffers = model.kind == "ddp" and SHARDED not in model.traits
        reach = run.reach(entry.op, f"the forward pass of the wrapped {name}", node, sure)
        run.communicate(reach._replace(role="buffers" if is_buffers else "forward"))


def _has_parameters(model: Value) -> bool:
    return model.kind == "module" and _WITHOUT_PARAMETERS not in model.traits


def model_output(model: Value, result: Value) -> Value:
    if model.kind not in library.WRAPPERS:
        return result
    parts = result.parts and {key: part.having(WRAPPED) for key, part in result.parts.items()}
    return result.having(WRAPPED)._replace(parts=parts)


def backward(run: Run, owner: Value, arguments: Arguments, node: ast.Call) -> Value:
    if "no_sync" not in run.control.contexts:
        sure = owner.kind in ("accelerator", "fabric", "engine") or WRAPPED in owner.traits
        name = f"{dotted(node.func)}()" if owner.kind else "backward()"
        run.communicate(run.reach(ALLREDUCE, name, node, sure)._replace(role="backward"))
    return NOTHING


def by_annotation(run: Run, annotation: ast.expr) -> Value:
    annotated = run.evaluate(annotation).ref
    if isinstance(annotated, Class):
        annotated.assumed = annotated.assumed or objects.new_instance(run, annotated, is_assumed=True)
        return annotated.assumed
    maker = objects.maker_of(annotated) if isinstance(annotated, str) else None
    return Value(kind=maker.kind, traits=frozenset(maker.traits)) if maker and maker.kind != "module" else NOTHING


def asks_for_the_wrapper(model: Value, asked: Value) -> Value:
    classes = [each.ref for each in (asked, *(asked.parts or {}).values()) if isinstance(each.ref, str)]
    is_its_class = any(maker and maker.kind == model.kind for maker in map(objects.maker_of, classes))
    return Value(constant=True) if is_its_class or (asked.constant == "module" and model.kind != "fsdp2") else NOTHING
