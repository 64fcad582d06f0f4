"""Cutting a source into blocks of whole lines, as they were printed."""

import io
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from . import exports, limits, pastes
from .kinds import kind_of
from .limits import InputError
from .lines import Lines, numbered, whole_lines
from .model import Skipped, Source, reason_for
from .streams import Salvage, as_utf8

BLOCK_BYTES = 2**18
"""Each block is searched several times, and this much stays in a core's cache."""
_HEAD_BYTES = 2**20
_SMALL_READ_BYTES = 120_000


class Block(NamedTuple):
    """`kind` is "text", or for the first and only block of a source, "pickle", "json" or "binary"."""

    data: bytes
    first_line: int = 1
    """Counts the lines of all blocks so far."""
    stored_at: tuple[str, Sequence[int]] | None = None
    """The file, and the number there of each line of `data`, where lines were joined, split or reordered."""
    kind: str = "text"
    newlines: int | None = None
    """If they are known."""


def read_blocks(source: Source, block_bytes: int = BLOCK_BYTES) -> Iterator[Block]:
    """Damage is raised last, after all that could be read."""
    damage: list[Skipped] = []
    blocks = (_rotated_blocks if source.older else _file_blocks)(source, block_bytes, damage)
    first_line = 1
    for data, _, stored_at, kind, newlines in blocks:
        if stored_at and stored_at == (source.name, range(first_line, first_line + len(stored_at[1]))):
            stored_at = None
        yield Block(data, first_line, stored_at, kind, newlines)
        first_line += newlines or 0
    if damage:
        raise OSError("; ".join(why if file == source.name else f"{_base_name(file)}: {why}" for file, why in damage))


def _base_name(file: str) -> str:
    return file.rpartition("/")[2]


def _rotated_blocks(source: Source, block_bytes: int, damage: list[Skipped]) -> Iterator[Block]:
    """Rotation by size can fall inside a line, so the end of each file waits for the start of the next."""
    held: Block | None = None
    for part in itertools.chain(source.older, [source]):
        if isinstance(part, Skipped):
            damage.append(part)
            continue
        goes_on = not damage
        for block in _file_blocks(part, block_bytes, damage):
            if block.kind != "text":
                damage.append(Skipped(part.name, "not text"))
            elif held and held.stored_at and block.stored_at and held.stored_at[0] != part.name:
                whole, end, unfinished = held.data.rpartition(b"\n")
                if not goes_on and unfinished:
                    yield held._replace(data=held.data + b"\n", newlines=len(held.stored_at[1]))
                elif end:
                    yield held._replace(data=whole + end)
                held = block._replace(data=unfinished + block.data) if goes_on else block
            else:
                yield from [held] if held else []
                held = block
    yield from [held] if held else []


def _file_blocks(source: Source, block_bytes: int, damage: list[Skipped]) -> Iterator[Block]:
    """Their `first_line` is not set."""
    stream = Salvage(source.stream)
    stored = _read_head(stream)
    is_whole = len(stored) < _HEAD_BYTES
    head, rest = as_utf8(stored, iter(()) if is_whole else _read_rest(stream, source, block_bytes))
    if (kind := kind_of(head)) == "binary":
        yield Block(b"", kind=kind)
    elif kind != "text":
        yield Block(_document(head, rest), kind=kind)
    elif head:
        for lines in _printed(source.name, head, rest, block_bytes, is_whole and block_bytes == BLOCK_BYTES):
            yield Block(lines.data, stored_at=(source.name, lines.numbers), newlines=lines.newlines)
    if stream.damage:
        damage.append(Skipped(source.name, reason_for(stream.damage)))


def _read_head(stream: Salvage) -> bytes:
    # From 128 KB up malloc maps fresh pages for a buffer, which doubles the cost of reading thousands of small files.
    head = stream.read(_SMALL_READ_BYTES)
    return head + stream.read(_HEAD_BYTES - len(head)) if len(head) == _SMALL_READ_BYTES else head


def _read_rest(stream: Salvage, source: Source, block_bytes: int) -> Iterator[bytes]:
    total = _HEAD_BYTES
    while more := stream.read(block_bytes):
        if (total := total + len(more)) > source.max_bytes:
            raise InputError(f"{source.name}: expands past {source.max_bytes / 2**30:.0f} GB, which is its limit")
        yield more


def _document(head: bytes, rest: Iterator[bytes]) -> bytes:
    data = io.BytesIO()
    for more in itertools.chain([head], rest):
        data.write(more)
        if data.tell() > limits.MAX_DOCUMENT_BYTES:
            raise ValueError(f"larger than {limits.MAX_DOCUMENT_BYTES >> 20} MB, which is the limit for a dump")
    return data.getvalue()


def _printed(name: str, head: bytes, rest: Iterator[bytes], block_bytes: int, is_small: bool) -> Iterator[Lines]:
    """The lines that the job printed, out of whatever form the file has."""
    if is_small and b"\n" not in head:
        head = head.replace(b"\r", b"\n")
    first_reads = (head[start : start + block_bytes] for start in range(0, len(head), block_bytes))
    chunks: Iterable[bytes] = [head] if is_small else itertools.chain(first_reads, rest)
    if export := exports.recognise(name, head):
        lines = export.unpack(chunks)
    else:
        lines = numbered([head] if is_small else whole_lines(chunks))
    return pastes.tidy(lines, is_small)
