"""A watchdog prints its timeout up to three times and its status twice. The repeats are counted and not built."""

from collections.abc import Callable

from .prefixes import Layout

_REACH = 2000


class Repeats:
    def __init__(self) -> None:
        self.count = 0
        self.recent: dict[tuple[object, ...], int] = {}
        """The number of the line in which each thing was last said."""

    def note(self, key: tuple[object, ...], number: int) -> bool:
        """Whether this was said shortly before."""
        recent = self.recent
        said = number - recent.get(key, -_REACH) < _REACH
        if len(recent) > _REACH:
            recent.clear()
        recent[key] = number
        return said


RepeatTest = Callable[[Repeats, bytes, tuple[bytes, ...], int], bool]


def repeat_test(rule: str, layout: Layout) -> RepeatTest | None:
    """For a line with these prefixes, the values of its terminals, of which the SeqNum is first, and its number."""
    rank, group_rank = (slice(*layout.spans.get(name, (0, 0))) for name in ("rank", "group_rank"))

    def status(repeats: Repeats, line: bytes, values: tuple[bytes, ...], number: int) -> bool:
        repeats.recent[line[group_rank], values[0]] = number
        repeated = repeats.note((layout.cut(line), values), number)
        repeats.count += repeated
        return repeated

    def timeout(repeats: Repeats, line: bytes, values: tuple[bytes, ...], number: int) -> bool:
        member = line[group_rank]
        repeated = repeats.note((line[rank], member, values), number)
        repeats.recent[b"", member, values] = number  # what() repeats it without the rank
        # A repeat names the group, which the first report does not. That adds nothing once a status line has.
        repeated &= (member, values[0]) in repeats.recent
        repeats.count += repeated
        return repeated

    return {"status": status, "timeout": timeout}.get(rule)
