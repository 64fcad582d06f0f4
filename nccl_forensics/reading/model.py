"""What the steps of reading hand to one another."""

from collections.abc import Iterable, Sequence
from typing import IO, NamedTuple

from . import limits


class Input(NamedTuple):
    """One unit of work: a file or archive to open, or text already in hand."""

    name: str
    size: int = 0
    content: bytes | IO[bytes] | None = None
    base: str = ""
    """What a relative name starts from, for a worker with another current folder."""
    modified: float | None = None
    """Given with `content`. A file's is read when it is opened."""
    older: Sequence["Input"] = ()
    """The rotated files that come before this one, oldest first. `size` includes theirs."""


class Source(NamedTuple):
    """One open log or dump."""

    name: str
    stream: IO[bytes]
    max_bytes: int = limits.MAX_EXPANDED_BYTES
    modified: float | None = None
    older: Iterable["Source | Skipped"] = ()
    """The rotated files that come before this one, each opened as it is reached."""


class Skipped(NamedTuple):
    file: str
    reason: str


def reason_for(error: Exception) -> str:
    return (getattr(error, "strerror", None) or str(error) or type(error).__name__)[:120]
