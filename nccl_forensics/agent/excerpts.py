"""Reading a few lines of a log again, numbered as the evidence numbers them."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ..events.text import shareable
from ..reading import Block, Input, InputError, Source, open_input, read_blocks, reason_for

MAX_LINES = 100
_START_BYTES = 2**16


class Line(NamedTuple):
    file: str
    number: int
    """Where it is stored."""
    position: int
    """In the order of printing, as events count."""
    data: bytes
    is_ended: bool


def sources_of(item: Input, notes: list[str]) -> Iterator[Source]:
    with _noting_damage(item.name, notes):
        yield from (source for source in open_input(item) if isinstance(source, Source))


def text_blocks(source: Source, notes: list[str]) -> Iterator[Block]:
    with _noting_damage(source.name, notes):
        yield from itertools.takewhile(lambda block: block.kind == "text", read_blocks(source))


@contextlib.contextmanager
def _noting_damage(name: str, notes: list[str]) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # each archive and compression library has errors of its own
        notes.append(f"{name} could not be read in full: {reason_for(error)}")


def _place_of(block: Block, name: str) -> tuple[str, Sequence[int]]:
    count = (block.newlines or 0) + (not block.data.endswith(b"\n"))
    return block.stored_at or (name, range(block.first_line, block.first_line + count))


def lines_of(block: Block, name: str) -> list[Line]:
    file, numbers = _place_of(block, name)
    texts = block.data.split(b"\n")
    return [
        Line(file, number, block.first_line + index, text, index < len(texts) - 1)
        for index, (number, text) in enumerate(zip(numbers, texts, strict=False))
        if text or index < len(texts) - 1
    ]


def joined(lines: Iterable[Line]) -> Iterator[Line]:
    """An endless line is read in pieces. Only its ends can be shown, so its middle is not held."""
    held: Line | None = None
    for line in lines:
        if held and not held.is_ended and held[:3] == line[:3]:
            line = line._replace(data=held.data[:_START_BYTES] + b" " + line.data)
        elif held:
            yield held
        held = line
    yield from [held] if held else []


def around(item: Input, file: str, line: int, count: int, notes: list[str]) -> list[Line]:
    first = max(1, line - (count - 1) // 2)
    # An export may keep thousands of printed lines on one of its own.
    found = list(itertools.islice(joined(_within(item, file, range(first, first + count), notes)), MAX_LINES + 1))
    if len(found) > MAX_LINES:
        notes.append(f"these lines of the file hold more printed lines than the {MAX_LINES} that are given")
    if not found:
        why = notes[0] if notes else "it is shorter, or is not a text log (a dump has no lines), or is not there"
        raise InputError(f"{file} has no line {line:,}: {why}")
    return found[:MAX_LINES]


def _within(item: Input, file: str, wanted: range, notes: list[str]) -> Iterator[Line]:
    for source in sources_of(item, notes):
        if source.name != file and not source.older:
            continue
        for block in text_blocks(source, notes):
            name, numbers = _place_of(block, source.name)
            if name != file or not numbers:
                continue
            if not block.stored_at and not source.older and numbers[0] > wanted[-1]:
                return
            if min(numbers) <= wanted[-1] and max(numbers) >= wanted[0]:
                yield from (each for each in lines_of(block, source.name) if each.number in wanted)


def as_excerpts(lines: list[Line]) -> list[dict[str, Any]]:
    return [
        {"file": file, "lines": [{"line": each.number, "text": _text(each)} for each in group]}
        for file, group in itertools.groupby(lines, key=lambda each: each.file)
    ]


def _text(line: Line) -> str:
    return shareable(line.data.decode(errors="replace")).rstrip()
