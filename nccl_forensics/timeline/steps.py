"""Whether training went on after some line."""

import bisect
from collections import defaultdict
from collections.abc import Iterable

from ..events import Event, Progress, precedes

_PART_OF_A_STEP = (None, "scored", "skipped", "done")


class Steps:
    """The lines that show a new step. A redrawn bar shows none, nor does a handler that says where it failed."""

    def __init__(self, lines: Iterable[Progress]) -> None:
        self._by_file: dict[str, list[Progress]] = defaultdict(list)
        last: dict[object, object] = {}
        for line in lines:
            if (line.step is None and line.epoch is None) or line.activity not in _PART_OF_A_STEP:
                continue
            if line.is_bar and not line.step and line.epoch is None:  # a bar is drawn before its first step
                continue
            source, position = (line.origin.file, line.speaker.stream, line.is_bar), (line.epoch, line.step)
            if last.get(source) != position:
                last[source] = position
                self._by_file[line.origin.file].append(line)

    def advance_after(self, event: Event) -> bool:
        return any(precedes(event, lines[-1]) for lines in self._by_file.values())

    def between(self, file: str, after: int, until: float = float("inf")) -> list[Progress]:
        """By line number."""
        lines = self._by_file.get(file, [])
        first, last = (bisect.bisect_right(lines, at, key=lambda line: line.origin.line or 0) for at in (after, until))
        return lines[first:last]
