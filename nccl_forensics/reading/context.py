"""Reading a few lines again, to show a quote in its surroundings."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterable

from .blocks import read_blocks
from .model import Input, Source
from .sources import open_input

_REACH = 2


def lines_around(inputs: list[Input], places: Iterable[tuple[str, int]]) -> dict[tuple[str, int], bytes]:
    """The lines near these places, by file and number. Whatever can no longer be read is left out."""
    wanted: dict[str, set[int]] = defaultdict(set)
    for file, line in places:
        wanted[file].update(range(line - _REACH, line + _REACH + 1))
    found: dict[tuple[str, int], bytes] = {}
    for item in inputs:
        names = {each.name for each in (item, *item.older)}
        holds_one = any(file in names or file.startswith(item.name + "/") for file in wanted)
        # Opening a pipe again would wait for a writer that has gone.
        if holds_one and (isinstance(item.content, bytes) or "://" in item.name or os.path.isfile(item.name)):
            with contextlib.suppress(Exception):
                for source in open_input(item):
                    if isinstance(source, Source) and (source.name in wanted or source.older):
                        _collect(source, wanted, found)
    return found


def _collect(source: Source, wanted: dict[str, set[int]], found: dict[tuple[str, int], bytes]) -> None:
    last = max(wanted.get(source.name, [0]))
    for block in read_blocks(source):
        if block.kind != "text" or (not block.stored_at and block.first_line > last):
            return
        in_place = range(block.first_line, block.first_line + (block.newlines or 0) + 1)
        file, own = block.stored_at or (source.name, in_place)
        if numbers := {number for number in wanted.get(file, ()) if number in own}:
            for number, line in zip(own, block.data.split(b"\n"), strict=False):
                if number in numbers and line:
                    found[file, number] = line
