"""Reading a few lines again, to show a quote in its surroundings."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterable

from .blocks import count_newlines, read_blocks
from .sources import Input, Source, open_input

_REACH = 2


def lines_around(inputs: list[Input], places: Iterable[tuple[str, int]]) -> dict[tuple[str, int], bytes]:
    """The lines near these places, by file and number. Whatever can no longer be read is left out."""
    wanted: dict[str, set[int]] = defaultdict(set)
    for file, line in places:
        wanted[file].update(range(line - _REACH, line + _REACH + 1))
    found: dict[tuple[str, int], bytes] = {}
    for item in inputs:
        holds_one = any(file == item.name or file.startswith(item.name + "/") for file in wanted)
        # Opening a pipe again would wait for a writer that has gone.
        if holds_one and (isinstance(item.content, bytes) or "://" in item.name or os.path.isfile(item.name)):
            with contextlib.suppress(Exception):
                for source in open_input(item):
                    if isinstance(source, Source) and source.name in wanted:
                        _collect(source, wanted[source.name], found)
    return found


def _collect(source: Source, numbers: set[int], found: dict[tuple[str, int], bytes]) -> None:
    for block in read_blocks(source):
        if block.kind != "text" or (not block.stored_at and block.first_line > max(numbers)):
            return
        newlines = count_newlines(block.data) if block.newlines is None else block.newlines
        own = block.stored_at[1] if block.stored_at else range(block.first_line, block.first_line + newlines + 1)
        if any(own[0] <= number <= own[-1] for number in numbers):
            for number, line in zip(own, block.data.split(b"\n"), strict=False):
                if number in numbers and line:
                    found[source.name, number] = line
