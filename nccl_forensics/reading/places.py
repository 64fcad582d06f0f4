"""From a line's position in its stream to where it is stored."""

import bisect
from collections.abc import Sequence

from .blocks import Block


class Places:
    def __init__(self) -> None:
        self._first_lines: list[int] = []
        self._stored: list[tuple[str, Sequence[int]] | None] = []
        self.moved = False
        """Whether any line is stored elsewhere than its position says."""

    def add(self, block: Block) -> None:
        self.moved |= block.stored_at is not None
        if self.moved:
            self._first_lines.append(block.first_line)
            self._stored.append(block.stored_at)

    def find(self, line: int) -> tuple[str, int] | None:
        index = bisect.bisect(self._first_lines, line) - 1
        if index < 0 or not (stored := self._stored[index]):
            return None
        file, numbers = stored
        return file, numbers[min(line - self._first_lines[index], len(numbers) - 1)]
