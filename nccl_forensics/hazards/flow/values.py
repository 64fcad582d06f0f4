"""What is known of a value."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..files import SourceFile
from ..model import SAMPLE_RANKS, Step, Variance
from ..syntax import Function

UNKNOWN: Any = object()
MANY: Any = object()
"""The world size, of which it is known only that it exceeds 1."""

# Traits, which spread to whatever is computed from a value.
AGREED = "agreed"
WORLD = "world"
"""Computed from the world size, as padding and trimming are."""
RAGGED = "ragged"
"""Rounded up or clipped, so that shares computed from it differ."""
EVEN = "even"
PREPARED = "prepared"
"""A loader of Accelerate's, which broadcasts as a pass begins."""
SWALLOWS = "swallows"
"""A context manager that carries on after an error."""
WRAPPED = "wrapped"
"""Computed by a model whose gradients are reduced."""
READING = "reading"
"""Of a clock or the like. It is true on every rank, and parts them only when it is compared."""
OPTIONAL = "optional"
"""None on some ranks. It does not spread."""
_NO_TRAITS: frozenset[str] = frozenset()
_ITS_OWN = frozenset({OPTIONAL, SWALLOWS})


class ByRank(NamedTuple):
    values: tuple[Any, ...]
    """For each rank that is tried."""
    numbering: str


class Value(NamedTuple):
    content: Variance | None = None
    size: Variance | None = None
    """Why its length differs, or whether it is None."""
    constant: Any = UNKNOWN
    ranks: ByRank | None = None
    ref: "Definition | Class | Instance | Scope | str | None" = None
    """A string is a name outside the user's code, with its import spelt out."""
    kind: str = ""
    traits: frozenset[str] = _NO_TRAITS
    parts: "dict[Any, Value] | None" = None
    """By index, key or attribute."""
    element: "Value | None" = None

    @property
    def is_opaque(self) -> bool:
        has_identity = self.kind or self.ranks or not (self.ref is None or isinstance(self.ref, str))
        return self.constant is UNKNOWN and not has_identity

    @property
    def variance(self) -> Variance | None:
        return strongest((self.content, self.size))

    def on_each_rank(self) -> tuple[Any, ...]:
        return self.ranks.values if self.ranks else (self.constant,) * SAMPLE_RANKS

    def having(self, *traits: str) -> "Value":
        return self._replace(traits=self.traits.union(traits))

    def through(self, step: Step) -> "Value":
        content, size = (each and each.through(step) for each in (self.content, self.size))
        return self._replace(content=content, size=size)


NOTHING = Value()
NONE = Value(constant=None)
NEVER = Value(kind="never")
"""The result of a call that ends the process with an error."""
Table = dict[str, Value]


@dataclass(eq=False)
class Scope:
    """The variables of a module or of one call."""

    file: SourceFile
    outer: "Scope | None" = None
    variables: Table = field(default_factory=dict)
    starred: list[str] = field(default_factory=list)


@dataclass(eq=False)
class Class:
    node: ast.ClassDef
    scope: Scope
    members: Table = field(default_factory=dict)
    bases: "list[Value] | None" = None
    """Worked out when first needed, which spares the imports of classes that nothing uses."""
    assumed: "Value | None" = None


@dataclass(eq=False)
class Instance:
    of: Class
    fields: Table = field(default_factory=dict)
    is_assumed: bool = False
    """No code was seen to make it, so any of its methods may have run."""
    sought: set[str] = field(default_factory=set)
    set_by: dict[ast.AST, Table] = field(default_factory=dict)
    """The fields that each method leaves, for those that were run only to learn this."""


class Definition(NamedTuple):
    node: Function | ast.Lambda
    scope: Scope
    owner: Class | None = None
    bound: Value | None = None
    undecorated: bool = False
    """Its decorators have been applied, and this is what they were given."""


def strongest(variances: Iterable[Variance | None]) -> Variance | None:
    best = None
    for each in variances:
        if each and (best is None or _weight(each) > _weight(best)):
            best = each
    return best


def _weight(variance: Variance) -> tuple[bool, bool]:
    return variance.sure, variance.source != "rank"


def doubted(variance: Variance | None) -> Variance | None:
    return variance and variance.doubted


def traits_of(values: Iterable[Value]) -> frozenset[str]:
    return _NO_TRAITS.union(*(value.traits for value in values)) - _ITS_OWN


def derived(*values: Value) -> Value:
    """Something that is computed from these."""
    content, traits = strongest(value.variance for value in values), traits_of(values)
    return Value(content, traits=traits) if content or traits else NOTHING


def holding(parts: dict[Any, Value], kind: str) -> Value:
    return derived(*parts.values())._replace(kind=kind, parts=parts)


def agreed(value: Value) -> Value:
    """After a collective has made it the same everywhere."""
    return Value(ref=value.ref, kind=value.kind, traits=value.traits - _ITS_OWN | {AGREED})


def element_of(value: Value) -> Value:
    if value.kind == "dict":
        return Value(value.size)
    if value.element:
        return value.element
    return joined_all(value.parts.values()) if value.parts and value.kind == "list" else item_of(value)


def item_of(value: Value) -> Value:
    """Some part of it, of which no more is known."""
    return Value(value.content, traits=traits_of([value])) if value.content or value.traits else NOTHING


def joined(one: Value, other: Value) -> Value:
    """Either of them, by a choice that all ranks make alike."""
    if one is other:
        return one
    for alone, distributed in ((one, other), (other, one)):
        if _is_for_one_process(alone, distributed):
            return distributed
    return Value(
        strongest((one.content, other.content)),
        strongest((one.size, other.size)),
        _common(one.constant, other.constant),
        _joined_ranks(one, other),
        one.ref or other.ref,
        _joined_kind(one.kind, other.kind),
        one.traits | other.traits,
        _joined_parts(one, other),
        joined(one.element, other.element) if one.element and other.element else one.element or other.element,
    )


def joined_all(values: Iterable[Value]) -> Value:
    result = None
    for value in values:
        result = value if result is None else joined(result, value)
    return result or NOTHING


def _is_for_one_process(alone: Value, distributed: Value) -> bool:
    """The fallback of `get_rank() if initialized else 0`. The job is taken to be distributed."""
    if type(alone.constant) is not int:
        return False
    is_rank = distributed.ranks is not None and distributed.ranks.values[-1] == SAMPLE_RANKS - 1
    return alone.constant == 1 if distributed.constant is MANY else is_rank and alone.constant in (0, -1)


def _common(one: Any, other: Any) -> Any:
    return one if type(one) is type(other) and one == other else UNKNOWN


def _joined_ranks(one: Value, other: Value) -> ByRank | None:
    if (known := one.ranks or other.ranks) is None:
        return None
    values = tuple(map(_common, one.on_each_rank(), other.on_each_rank()))
    return None if all(value is UNKNOWN for value in values) else ByRank(values, known.numbering)


def _joined_kind(one: str, other: str) -> str:
    """Of a model that is wrapped only in a distributed job, the wrapped one."""
    return other if one in ("", "module") else one


def _joined_parts(one: Value, other: Value) -> dict[Any, Value] | None:
    if one.parts is None or other.parts is None:
        is_incomplete = one.kind == other.kind and one.kind in ("list", "dict")
        return None if is_incomplete else one.parts or other.parts
    if one.parts is other.parts:
        return one.parts
    common = {key: joined(value, other.parts[key]) for key, value in one.parts.items() if key in other.parts}
    return one.parts | other.parts | common
