"""What a call is given, and what is known of a result that is computed from that."""

from collections.abc import Sequence
from typing import NamedTuple

from ..library import variation
from .values import NOTHING, Table, Value, derived, doubted, strongest


class Arguments(NamedTuple):
    positional: Sequence[Value] = ()
    keywords: Table = {}  # noqa: RUF012
    is_open: bool = False
    """There may be more, unpacked from something unknown."""
    unpacked: Value = NOTHING
    """What is known of those."""

    def get(self, position: int | None, *keywords: str) -> Value | None:
        named = next((self.keywords[keyword] for keyword in keywords if keyword in self.keywords), None)
        return named or (
            self.positional[position] if position is not None and position < len(self.positional) else None
        )


def computed_from(arguments: Arguments, *more: Value) -> Value:
    keywords = (value for name, value in arguments.keywords.items() if name not in variation.PLACEMENT)
    return derived(*more, *arguments.positional, *keywords)


def unseen(arguments: Arguments) -> Value:
    """The result of code that may have made the ranks agree."""
    result = computed_from(arguments)
    size = strongest(each.size for each in (*arguments.positional, *arguments.keywords.values()))
    return Value(doubted(result.content), doubted(size), traits=result.traits) if result is not NOTHING else NOTHING
