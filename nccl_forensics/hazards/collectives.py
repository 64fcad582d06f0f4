"""The collectives that a piece of code reaches, through the user's functions and into the libraries."""

import ast
import re
from collections.abc import Sequence

from . import library
from .conditions import sides
from .library import Entry
from .model import Reach
from .scopes import Index, Scope
from .syntax import Loop, blocks_of, calls_in, dotted, is_constant, jump_of, keyword_value, last_name, own_calls, span

Objects = frozenset[tuple[str, str]]
"""Parameters that hold a library's object, such as a wrapped model, each with its kind."""
_MAX_REACHES = 24
_MAX_DEPTH = 12
_MAX_HOPS = 5
_MAKES_OBJECTS = re.compile("|".join(rf"{re.escape(name)}\(" for name in library.MAKERS))
_KEEPS_WRAPPER = {"to", "cuda", "train", "eval", "half"}
_WHOLE_WORLD = {"WORLD", "None"}


class Collectives:
    def __init__(self, index: Index) -> None:
        self.index = index
        self._summaries: dict[tuple[Scope, Objects], list[Reach]] = {}
        self._handed: dict[Scope, Objects] = {}
        self._depth = 0
        self._has_buffers = any(library.HAS_BUFFERS.search(file.text) for file in index.files)

    def follow_objects(self) -> None:
        """Learn which functions are ever handed a wrapped model."""
        makers = [self.index.module(file) for file in self.index.files if _MAKES_OBJECTS.search(file.text)]
        pending = [scope for module in makers for scope in module.walk()]
        while pending:
            scope = pending.pop()
            for call in calls_in(scope.node.body):
                if callee := self.index.callee(call.func, scope):
                    known = self._handed.get(callee, frozenset())
                    if new := self._arguments(call, callee, scope, self._handed.get(scope, frozenset())) - known:
                        self._handed[callee] = known | new
                        pending.append(callee)

    def forget(self, scopes: list[Scope]) -> None:
        for scope in scopes:
            self._summaries.pop((scope, frozenset()), None)

    def within(self, block: Sequence[ast.stmt], scope: Scope) -> list[Reach]:
        return self._block(block, scope, self._handed.get(scope, frozenset()), called=False)

    def _block(self, block: Sequence[ast.stmt], scope: Scope, objects: Objects, called: bool) -> list[Reach]:
        """In a function that was `called`, a branch may be one that this caller never takes."""
        found: list[Reach] = []
        exits: list[ast.If] = []
        for statement in block:
            reaches = [
                _optional(reach, called) if optional else reach
                for call, optional in own_calls(statement)
                for reach in self._call(call, scope, objects)
            ]
            inner = [self._block(each, scope, objects, called) for each in blocks_of(statement)]
            if isinstance(statement, ast.If) and any(inner):
                truth = sides(statement.test, scope, self.index)
                if isinstance(truth, bool):
                    reaches += inner[0 if truth else 1]
                else:
                    doubt = called and not _is_periodic(statement.test)
                    reaches += [_optional(reach, doubt) for side in inner for reach in side]
            elif isinstance(statement, Loop | ast.Match):
                doubt = called and isinstance(statement, ast.Match)
                reaches += [_optional(reach, doubt) for side in inner for reach in side]
            else:
                reaches += [reach for side in inner for reach in side]
            if reaches and any(sides(each.test, scope, self.index) is not False for each in exits):
                reaches = [_optional(reach, called) for reach in reaches]
            found += reaches
            if isinstance(statement, ast.If) and jump_of(statement.body) and not _is_periodic(statement.test):
                exits.append(statement)
        return found[:_MAX_REACHES]

    def _call(self, call: ast.Call, scope: Scope, objects: Objects) -> list[Reach]:
        known = self._library_call(call, scope, objects)
        if not known and (callee := self.index.callee(call.func, scope)):
            inner = self._summary(callee, self._arguments(call, callee, scope, objects))
            # A helper's group parameter that this call leaves out is the whole world.
            whole = _leaves_group_out(call, callee)
            return [
                reach._replace(
                    chain=(scope.place(call), *reach.chain),
                    span=span(call),
                    in_subgroup=reach.in_subgroup and not (whole and len(reach.chain) == 1),
                )
                for reach in inner
            ]
        if not (known := known or self._named_call(call, scope, objects)):
            return []
        name, entry = known
        group = keyword_value(call, "group", "process_group")
        if entry.group_at is not None and len(call.args) > entry.group_at:
            group = call.args[entry.group_at]
        in_subgroup = group is not None and ast.unparse(group).rpartition(".")[2] not in _WHOLE_WORLD
        in_subgroup = in_subgroup or any(keyword.arg is None for keyword in call.keywords)
        return [Reach(entry.op, name, (scope.place(call),), span(call), entry.sure, in_subgroup)]

    def _summary(self, function: Scope, objects: Objects) -> list[Reach]:
        key = function, objects
        if key not in self._summaries and self._depth < _MAX_DEPTH:
            self._summaries[key] = []  # ends recursion
            self._depth += 1
            try:
                self._summaries[key] = self._block(function.node.body, function, objects, called=True)
            finally:
                self._depth -= 1
        return self._summaries.get(key, [])

    def _library_call(self, call: ast.Call, scope: Scope, objects: Objects) -> tuple[str, Entry] | None:
        module, _, name = scope.qualified(call.func).rpartition(".")
        if entry := library.FUNCTIONS.get(module, {}).get(name):
            alone = keyword_value(call, "no_dist")
            return None if alone and not is_constant(alone, False) else (f"{dotted(call.func)}()", entry)
        if entry := library.METHODS.get(self._kind(call.func, scope, objects), {}).get("forward"):
            return f"the forward pass of the wrapped {dotted(call.func)}", entry
        if isinstance(call.func, ast.Attribute):
            kind = self._kind(call.func.value, scope, objects)
            if entry := library.METHODS.get(kind, {}).get(call.func.attr):
                if kind == "fsdp" and re.search("(?:LOCAL|SHARDED)_STATE_DICT|NO_SHARD", scope.file.text):
                    entry = entry._replace(sure=False)
                return f"{dotted(call.func) or call.func.attr}()", entry
        return None

    def _named_call(self, call: ast.Call, scope: Scope, objects: Objects) -> tuple[str, Entry] | None:
        """A call that only its spelling shows to be a collective."""
        name = last_name(call)
        label = f"{dotted(call.func) or name}()"
        if isinstance(call.func, ast.Attribute):
            receiver = last_name(call.func.value).lower()
            kind = "strategy" if receiver == "self" and name == "all_gather" else receiver.rpartition("_")[2]
            if kind in library.NAMED_OBJECTS and (entry := library.METHODS[kind].get(name)):
                shown = scope.file.pasted or bool(library.NAMED_OBJECTS[kind].search(scope.file.text))
                return label, entry._replace(sure=entry.sure and shown)
            if name == "backward":
                wrapped = self._comes_from_model(call.func.value, scope, objects)
                return library.BACKWARD, Entry(library.ALLREDUCE, sure=wrapped)
        if name in ("log", "log_dict") and is_constant(keyword_value(call, "sync_dist"), True):
            alone = is_constant(keyword_value(call, "rank_zero_only"), True)
            return None if alone else (f"{label[:-1]}sync_dist=True)", Entry(library.ALLREDUCE))
        if library.SOUNDS_COLLECTIVE.search(name):
            return label, Entry(library.BARRIER if re.search("barrier|wait", name) else None, sure=False)
        return None

    def _comes_from_model(self, loss: ast.expr, scope: Scope, objects: Objects) -> bool:
        """Whether a wrapped model went into computing it."""
        latest = [loss]
        for _ in range(_MAX_HOPS):
            nodes = [node for each in latest for node in ast.walk(each)]
            operands = (each for node in nodes if isinstance(node, ast.Call) for each in (node.func, *node.args))
            if any(self._kind(each, scope, objects) in library.MODEL_KINDS for each in operands):
                return True
            called = [node.func for node in nodes if isinstance(node, ast.Call)]
            names = {node.id: node.lineno for node in nodes if isinstance(node, ast.Name) and node not in called}
            earlier = ([each for each in scope.values.get(name, ()) if each.lineno < names[name]] for name in names)
            latest = [values[-1] for values in earlier if values]
        return False

    def _kind(self, node: ast.expr, scope: Scope, objects: Objects, hops: int = 0) -> str:
        """The kind of library object that an expression holds, or ""."""
        if isinstance(node, ast.Subscript) and is_constant(node.slice, 0) and isinstance(node.value, ast.Call):
            node = node.value
        if hops > _MAX_HOPS:
            return ""
        if isinstance(node, ast.Call):
            return self._made(node, scope, objects, hops)
        name = dotted(node)
        if not name or not (holder := scope.holder_of(name)):
            return ""
        values = holder.values.get(name, [])
        if holder is scope:
            values = [value for value in values if span(value).stop <= node.lineno]
        if values:
            return self._kind(values[-1], holder, objects if holder is scope else frozenset(), hops + 1)
        return next((kind for parameter, kind in sorted(objects) if parameter == name), "")

    def _made(self, call: ast.Call, scope: Scope, objects: Objects, hops: int) -> str:
        name = scope.qualified(call.func)
        kind = library.MAKERS.get(name) or library.MAKERS.get(name.rpartition(".")[2], "")
        if kind == "ddp":
            if keyword_value(call, "broadcast_buffers", "forward_sync_buffers") is None:
                return "ddp_with_buffers" if self._has_buffers else kind
            return kind
        if kind:
            return kind
        if isinstance(call.func, ast.Attribute) and call.func.attr in _KEEPS_WRAPPER:
            return self._kind(call.func.value, scope, objects, hops + 1)
        if name == "torch.compile" and call.args:
            return self._kind(call.args[0], scope, objects, hops + 1)
        if name.endswith("accelerator.prepare"):
            return "ddp"
        maker = self.index.callee(call.func, scope)
        if maker and isinstance(last := maker.node.body[-1], ast.Return) and last.value:
            result = last.value.elts[0] if isinstance(last.value, ast.Tuple) and last.value.elts else last.value
            return self._kind(result, maker, frozenset(), hops + 1)
        return ""

    def _arguments(self, call: ast.Call, callee: Scope, scope: Scope, objects: Objects) -> Objects:
        given = _bound(call, callee)
        return frozenset((name, kind) for name in given if (kind := self._kind(given[name], scope, objects)))


def _bound(call: ast.Call, callee: Scope) -> dict[str, ast.expr]:
    parameters = [name for name in callee.parameters if name not in ("self", "cls")]
    by_name = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    return dict(zip(parameters, call.args, strict=False)) | by_name


def _leaves_group_out(call: ast.Call, callee: Scope) -> bool:
    groups = [name for name in callee.parameters if "group" in name and name not in callee.values]
    unpacks = any(keyword.arg is None for keyword in call.keywords)
    return bool(groups) and not unpacks and not set(groups) & set(_bound(call, callee))


def _optional(reach: Reach, doubtful: bool) -> Reach:
    return reach._replace(conditional=True, sure=reach.sure and not doubtful)


def _is_periodic(test: ast.expr) -> bool:
    """`step % n == 0` comes true sooner or later."""
    return isinstance(test, ast.Compare) and isinstance(test.left, ast.BinOp) and isinstance(test.left.op, ast.Mod)
