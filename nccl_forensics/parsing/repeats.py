"""Lines that only say again what another says are counted, and no event is built from them.

A watchdog prints its timeout up to three times and its status twice, and NCCL describes a communicator at both ends of
its set-up.
"""

from collections.abc import Callable

from .prefixes import Layout

_REACH = 2000


class Repeats:
    def __init__(self) -> None:
        self.count = 0
        self.recent: dict[tuple[object, ...], int] = {}
        """The number of the line in which each thing was last said."""
        self.unfinished: dict[tuple[object, ...], tuple[bytes, int]] = {}
        """The numbered lines that start a communicator which has not completed. They are read at the file's end."""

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
    """Tells from a line with these prefixes, its terminals' values and its number that it needs no event for now."""
    rank, group_rank = (slice(*layout.spans.get(name, (0, 0))) for name in ("rank", "group_rank"))

    def status(repeats: Repeats, line: bytes, values: tuple[bytes, ...], number: int) -> bool:
        repeats.recent[line[group_rank], values[0]] = number  # the SeqNum comes first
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

    def communicator(repeats: Repeats, line: bytes, values: tuple[bytes, ...], number: int) -> bool:
        key, stage = (layout.cut(line), values[:-1]), values[-1]
        if stage == b"Init START" and key not in repeats.unfinished:
            repeats.unfinished[key] = line, number
            return True
        repeats.count += stage == b"Init COMPLETE" and repeats.unfinished.pop(key, None) is not None
        return False

    return {"status": status, "timeout": timeout, "communicator": communicator}.get(rule)
