"""Cutting bytes at line ends, and numbering the lines."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .limits import LONGEST_LINE

_OVERLAP_BYTES = 4096


class Lines(NamedTuple):
    """Some text, and for each of its lines the number of the file's line that holds it. The last may lack its end."""

    data: bytes
    numbers: Sequence[int]

    @property
    def newlines(self) -> int:
        return len(self.numbers) - (self.data[-1:] not in (b"", b"\n"))


def count_newlines(data: bytes) -> int:
    """`replace` leaps from one newline to the next, and so is twice as fast as `count`, which visits each byte."""
    return len(data) - len(data.replace(b"\n", b""))


def whole_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    rest = b""
    for more in chunks:
        if end := more.rfind(b"\n") + 1:
            yield rest + memoryview(more)[:end]
            rest = more[end:]
        elif len(rest := rest + more) >= LONGEST_LINE:
            # One endless line. A record that this cut tears is whole in the overlap.
            yield rest
            rest = rest[-_OVERLAP_BYTES:]
    if rest:
        yield rest


def numbered(chunks: Iterable[bytes]) -> Iterator[Lines]:
    first = 1
    for chunk in chunks:
        after = first + count_newlines(chunk)
        yield Lines(chunk, range(first, after + (not chunk.endswith(b"\n"))))
        first = after
