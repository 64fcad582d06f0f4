"""Cutting a source into blocks of whole lines."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from . import envelopes, limits, pastes
from .limits import InputError
from .sources import Source

BLOCK_BYTES = 2**18
"""Each block is searched several times, and this much stays in a core's cache."""
_HEAD_BYTES = 2**20
_OVERLAP_BYTES = 4096
_SMALL_READ_BYTES = 120_000
_COLOUR = re.compile(rb"\x1b\[[0-9;?]{0,32}[A-Za-z]")
_NUL_RUN = re.compile(rb"\0{32,}")
_CONTROLS = bytes(set(range(32)) - set(b"\a\b\t\n\f\r\x1b"))


class Block(NamedTuple):
    """`kind` is "text", or for the first and only block of a source, "pickle", "json" or "binary"."""

    data: bytes
    first_line: int = 1
    """Counts the lines of all blocks so far."""
    stored_at: tuple[str, Sequence[int]] | None = None
    """The file, and the number there of each line of `data`, where lines were joined, split or reordered."""
    kind: str = "text"
    newlines: int | None = None
    """If they had to be counted anyway."""


def read_blocks(source: Source, block_bytes: int = BLOCK_BYTES) -> Iterator[Block]:
    head = _read_head(source)
    if kind := _document_kind(head):
        rest = source.stream.read(limits.MAX_DOCUMENT_BYTES) if len(head) == _HEAD_BYTES else b""
        if len(head) + len(rest) > limits.MAX_DOCUMENT_BYTES:
            raise ValueError(f"larger than {limits.MAX_DOCUMENT_BYTES >> 20} MB, which is the limit for a dump")
        yield Block(head + rest, kind=kind)
        return
    if _is_binary(head):
        yield Block(b"", kind="binary")
        return
    if unpack := envelopes.unpacker_for(head):
        first_line = 1
        for lines in filter(None, unpack(_numbered(_whole_lines(head, source, block_bytes)))):
            numbers = [number for number, _ in lines]
            data = _without_colour(b"".join(line + b"\n" for _, line in lines))
            yield Block(data, first_line, (source.name, numbers), newlines=len(numbers))
            first_line += len(numbers)
    elif len(head) < _HEAD_BYTES and block_bytes == BLOCK_BYTES:
        # It may be a paste, which is tidied as a whole.
        data, line_numbers = pastes.tidy(_without_colour(head))
        yield Block(data, 1, (source.name, line_numbers) if line_numbers else None)
    else:
        first_line = 1
        for chunk in _whole_lines(head, source, block_bytes):
            newlines = count_newlines(chunk)
            yield Block(_without_colour(chunk), first_line, newlines=newlines)
            first_line += newlines


def _numbered(chunks: Iterator[bytes]) -> Iterator[envelopes.Lines]:
    first_line = 1
    for chunk in chunks:
        yield list(enumerate(chunk.removesuffix(b"\n").split(b"\n"), first_line))
        first_line += count_newlines(chunk)


def _read_head(source: Source) -> bytes:
    # From 128 KB up malloc maps fresh pages for a buffer, which doubles the cost of reading thousands of small files.
    head = source.stream.read(_SMALL_READ_BYTES)
    return head + source.stream.read(_HEAD_BYTES - len(head)) if len(head) == _SMALL_READ_BYTES else head


def _whole_lines(head: bytes, source: Source, block_bytes: int) -> Iterator[bytes]:
    total, rest = 0, b""
    first_reads = (head[start : start + block_bytes] for start in range(0, len(head), block_bytes))
    for more in itertools.chain(first_reads, iter(lambda: source.stream.read(block_bytes), b"")):
        total += len(more)
        if total > max(source.max_bytes, len(head)):
            raise InputError(f"{source.name}: expands past {source.max_bytes / 2**30:.0f} GB, which is its limit")
        if end := more.rfind(b"\n") + 1:
            yield rest + memoryview(more)[:end]
            rest = more[end:]
        elif len(rest := rest + more) >= limits.LONGEST_LINE:
            # One endless line. A record that this cut tears is whole in the overlap.
            yield rest
            rest = rest[-_OVERLAP_BYTES:]
    if rest:
        yield rest


def count_newlines(data: bytes) -> int:
    """`replace` leaps from one newline to the next, and so is twice as fast as `count`, which visits each byte."""
    return len(data) - len(data.replace(b"\n", b""))


def _without_colour(data: bytes) -> bytes:
    return _COLOUR.sub(b"", data) if b"\x1b" in data else data


def _document_kind(head: bytes) -> str | None:
    if head[:1] == b"\x80" and (head[2:3] in (b"}", b"]") or head[11:12] in (b"}", b"]")):
        return "pickle"
    keys = (b'"pg_config"', b'"profiling_name"', b'"owns_gil"', b'"missing_ranks_count"', b'"nccl_forensics_snapshot"')
    if re.match(rb'\s*[{\[][\s{\[]*"', head) and any(key in head for key in keys):
        return "json"
    return None


def _is_binary(head: bytes) -> bool:
    # Processes that share an NCCL debug file leave runs of NUL in what is otherwise text.
    sample = _NUL_RUN.sub(b"", head[:8192]) if head.find(b"\0", 0, 8192) >= 0 else head[:8192]
    return len(sample) - len(sample.translate(None, _CONTROLS)) > max(4, len(sample) // 20)
