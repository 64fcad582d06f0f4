"""Lines that only say again what another says are counted, and no event is built from them.

A watchdog prints its timeout up to three times and its status twice, and NCCL describes a communicator at both ends of
its set-up.
"""

from collections.abc import Callable

from .prefixes import Layout

_REACH = 2000
"""In lines. Further on, the same words may be another run's."""
_MAX_RECENT = 4000


class Repeats:
    def __init__(self) -> None:
        self.count = 0
        self.recent: dict[tuple[object, ...], int] = {}
        """The number of the line in which each thing was last said."""
        self.unfinished: dict[tuple[object, ...], tuple[bytes, int]] = {}
        """The numbered lines that start a communicator which has not completed. They are read at the file's end."""


RepeatTest = Callable[[Repeats, bytes, tuple[bytes, ...], int], bool]


def repeat_test(rule: str, layout: Layout) -> RepeatTest | None:
    """Tells from a line with these prefixes, its terminals' values and its number that it needs no event for now."""
    rank, group_rank = (slice(*layout.spans.get(name, (0, 0))) for name in ("rank", "group_rank"))

    def status(repeats: Repeats, line: bytes, values: tuple[bytes, ...], number: int) -> bool:
        recent, key = repeats.recent, (layout.cut(line), values)
        if key in recent and number - recent[key] < _REACH:
            repeats.count += 1
            return True
        recent[key] = recent[line[group_rank], values[0]] = number  # the SeqNum comes first
        return False

    def timeout(repeats: Repeats, line: bytes, values: tuple[bytes, ...], number: int) -> bool:
        recent, member = repeats.recent, line[group_rank]
        key = line[rank], member, values
        # A repeat names the group, which the first report does not. That adds nothing once a status line has.
        if (member, values[0]) in recent and number - recent.get(key, -_REACH) < _REACH:
            repeats.count += 1
            return True
        if len(recent) > _MAX_RECENT:
            recent.clear()
        recent[key] = recent[b"", member, values] = number  # what() repeats it without the rank
        return False

    def communicator(repeats: Repeats, line: bytes, values: tuple[bytes, ...], number: int) -> bool:
        key, stage = (layout.cut(line), values[:-1]), values[-1]
        if stage == b"Init START" and key not in repeats.unfinished:
            repeats.unfinished[key] = line, number
            return True
        repeats.count += stage == b"Init COMPLETE" and repeats.unfinished.pop(key, None) is not None
        return False

    return {"status": status, "timeout": timeout, "communicator": communicator}.get(rule)
