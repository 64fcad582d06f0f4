"""Which ranks pass a test. Values are worked out for one rank after another, as far as the source allows."""

import ast
import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from ..library import names
from ..model import SAMPLE_RANKS, Selection, Step, Variance
from .values import MANY, OPTIONAL, READING, UNKNOWN, WORLD, ByRank, Value, derived, doubted, joined, strongest

ALL_RANKS = frozenset(range(SAMPLE_RANKS))
_SOME_RANK = 1
"""Stands for the rank that a test names by a value which the source does not give."""
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt,
    ast.GtE: operator.ge, ast.Is: operator.is_, ast.IsNot: operator.is_not, ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items, ast.Mod: operator.mod, ast.FloorDiv: operator.floordiv,
    ast.Add: operator.add, ast.Sub: operator.sub,
}  # fmt: skip
_ASKS_FOR_SIZE = ("list", "dict", "loader")


class Split(NamedTuple):
    """A test that the ranks do not all answer alike."""

    variance: Variance
    sides: tuple[Selection, Selection] | None = None
    """Those that pass and those that fail, if the source tells."""


def by_name(name: str, file: str, line: int) -> Value | None:
    """The rank, the world size or a test of them, by its usual spelling."""
    value = _spelt(name)
    if value is None or value.ranks is None:
        return value
    return value._replace(content=Variance("rank", (Step(file, line, f"`{name}` differs between ranks"),)))


@functools.lru_cache(2**14)
def _spelt(name: str) -> Value | None:
    word = name.lower().lstrip("_").removeprefix("get_")
    is_main = bool(names.IS_MAIN.fullmatch(word))
    if is_main or word in names.GLOBAL_RANKS or word in names.LOCAL_RANKS:
        values = tuple(rank == 0 if is_main else rank for rank in range(SAMPLE_RANKS))
        return Value(ranks=ByRank(values, "local" if "local" in word else "global"))
    if word in names.WORLD_SIZES:
        return Value(constant=MANY, traits=frozenset({WORLD}))
    return Value(constant=True) if names.IS_DISTRIBUTED.fullmatch(word) else None


def main_process(origin: Variance, numbering: str = "global") -> Value:
    return Value(origin, ranks=ByRank(tuple(rank == 0 for rank in range(SAMPLE_RANKS)), numbering))


def computed(function: Callable[..., Any], *operands: Value) -> Value:
    """`function` gets each rank's constants, some of which may be UNKNOWN."""
    result = derived(*operands)
    numberings = {each.ranks.numbering for each in operands if each.ranks}
    if not numberings:
        constant = function(*(each.constant for each in operands))
        return result if constant is UNKNOWN else Value(constant=constant, traits=result.traits)
    values = tuple(map(function, *(each.on_each_rank() for each in operands)))
    if all(value is UNKNOWN for value in values):
        return result
    numbering = next(each for each in ("unknown", "local", "global") if each in numberings)
    return result._replace(ranks=ByRank(values, numbering))


def applied(op: ast.AST, left: Value, right: Value) -> Value:
    return computed(lambda one, other: _apply(op, one, other), left, right)


def _apply(op: ast.AST, one: Any, other: Any) -> Any:
    if one is MANY:
        is_settled = other in (0, 1, None) or (other == 2 and isinstance(op, ast.Lt | ast.GtE))
        return _apply(op, 2, other) if is_settled and isinstance(op, ast.cmpop) else UNKNOWN
    if isinstance(one, tuple) and isinstance(other, tuple) and _surely_differ(one, other):
        return isinstance(op, ast.NotEq) if isinstance(op, ast.Eq | ast.NotEq) else UNKNOWN
    if not _is_known(one) or not _is_known(other) or (isinstance(op, ast.operator) and not isinstance(one, int)):
        return UNKNOWN
    try:
        return _OPERATORS[type(op)](one, other)
    except (KeyError, TypeError, ZeroDivisionError):
        return UNKNOWN


def _is_known(value: Any) -> bool:
    return all(map(_is_known, value)) if isinstance(value, tuple) else value is not UNKNOWN and value is not MANY


def _surely_differ(one: tuple[Any, ...], other: tuple[Any, ...]) -> bool:
    return any(
        _is_known(mine) and _is_known(theirs) and mine != theirs for mine, theirs in zip(one, other, strict=False)
    )


def compared(op: ast.cmpop, left: Value, right: Value) -> Value:
    result = applied(op, left, right)
    result = result._replace(traits=result.traits - {READING})
    if result.ranks or result.constant is not UNKNOWN:
        return result
    if right.constant is None:
        return Value(left.size if OPTIONAL in left.traits else None)
    if isinstance(op, ast.In | ast.NotIn) and isinstance(left.constant, str):
        return Value(right.size)  # a key is there or not on all ranks, whatever it holds
    if result.content is None or result.content.source != "rank":
        return result
    if not isinstance(op, ast.Eq | ast.NotEq | ast.In | ast.NotIn) or not (left.ranks or right.ranks):
        return result._replace(content=result.content.doubted)
    values = tuple((rank == _SOME_RANK) == isinstance(op, ast.Eq | ast.In) for rank in range(SAMPLE_RANKS))
    return result._replace(ranks=ByRank(values, "unknown"))


def truth_of(value: Value) -> Value:
    """A container is true by its length, and an object by not being None."""
    asks_for_size = value.kind in _ASKS_FOR_SIZE or OPTIONAL in value.traits or not (value.is_opaque or value.ranks)
    is_a_reading = READING in value.traits and value.content and value.content.source in ("clock", "machine")
    tested = value._replace(content=value.size if asks_for_size or is_a_reading else value.content, size=None)
    return computed(_truth, tested)


def _truth(constant: Any) -> Any:
    return UNKNOWN if constant is UNKNOWN else bool(constant)


def negated(value: Value) -> Value:
    return computed(lambda truth: truth if truth is UNKNOWN else not truth, truth_of(value))


def combined(is_or: bool, truths: list[Value]) -> Value:
    def combine(*each: Any) -> Any:
        return is_or if is_or in each else UNKNOWN if UNKNOWN in each else not is_or

    return computed(combine, *truths)


def decide(test: Value, active: frozenset[int]) -> Split | bool | None:
    """How these ranks answer the test. None if all alike, but it is unknown how."""
    truth = truth_of(test)
    answers = truth.on_each_rank()
    seen = {answers[rank] for rank in active}
    if len(seen) > 1 and truth.ranks and truth.content:
        passing = frozenset(rank for rank in active if answers[rank] is True or (answers[rank] and False in seen))
        numbering = truth.ranks.numbering
        sides = (
            Selection(passing, active, False in seen, numbering),
            Selection(active - passing, active, True in seen, numbering),
        )
        return Split(truth.content._replace(sure=True), sides)
    if seen in ({True}, {False}):
        return True in seen
    if truth.content is None or len(active) == 1:
        return None
    return Split(truth.content.doubted if truth.content.source == "rank" else truth.content)


def split_among(variance: Variance, some: frozenset[int], everyone: frozenset[int]) -> Split:
    if some == everyone:
        return Split(variance)
    return Split(
        variance, (Selection(some, everyone, True, "global"), Selection(everyone - some, everyone, True, "global"))
    )


def chosen(split: Split, passing: Value, failing: Value) -> Value:
    """One or the other, by a choice that differs between ranks."""
    either = joined(passing, failing)
    if passing is failing or (either.constant is not UNKNOWN and not either.ranks):
        return either
    if _is_one_object(passing, failing):
        return _chosen_parts(split, passing, failing, either)
    is_optional = (passing.constant is None) != (failing.constant is None)
    lengths_differ = is_optional or _length(passing) != _length(failing)
    result = either._replace(
        content=strongest((split.variance, either.content)),
        size=strongest((split.variance if lengths_differ else None, either.size)),
        constant=UNKNOWN,
        ranks=_picked(split.sides, passing, failing),
    )
    if split.sides and not ((split.sides[0].sure and split.sides[1].sure) or result.ranks):
        result = result._replace(size=doubted(result.size))
    if split.sides and split.sides[0].numbering == "unknown":  # in a loop over groups, each rank finds its own
        result = result._replace(content=doubted(result.content), size=doubted(result.size), ranks=None)
    result = result._replace(traits=result.traits - {READING})
    return result.having(OPTIONAL) if is_optional else result


def _is_one_object(one: Value, other: Value) -> bool:
    """Such as the parsed arguments, with some attribute set on one side."""
    has_attributes = (one.parts or other.parts) and one.kind == other.kind != "list" and one.kind != "dict"
    return bool(has_attributes) and one.content == other.content and one.constant is other.constant is UNKNOWN


def _chosen_parts(split: Split, passing: Value, failing: Value, either: Value) -> Value:
    mine, theirs = passing.parts or {}, failing.parts or {}
    return either._replace(
        parts=mine | theirs | {key: chosen(split, mine[key], theirs[key]) for key in mine.keys() & theirs.keys()}
    )


def _length(value: Value) -> int | None:
    return len(value.parts) if value.parts is not None and value.kind == "list" else None


def _picked(sides: tuple[Selection, Selection] | None, passing: Value, failing: Value) -> ByRank | None:
    if sides is None:
        return None
    mine, theirs, either = passing.on_each_rank(), failing.on_each_rank(), joined(passing, failing).on_each_rank()
    # A rank that is not sure to stay out of the other side may take either.
    first, second = (mine if sides[1].sure else either), (theirs if sides[0].sure else either)
    values = tuple(first[rank] if rank in sides[0].ranks else second[rank] for rank in range(SAMPLE_RANKS))
    return None if all(value is UNKNOWN for value in values) else ByRank(values, sides[0].numbering)
