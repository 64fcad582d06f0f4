"""Searching for hundreds of fixed strings in one pass."""

import contextlib
import platform
import threading
import zlib
from collections.abc import Sequence

import hyperscan

from .grammar import cache_file

_MAX_MATCHES = 2000


class Literals(threading.local):
    """Each thread gets a database of its own, because Hyperscan's working memory cannot be shared."""

    def __init__(self, literals: Sequence[bytes]) -> None:
        self._lengths = [len(literal) for literal in literals]
        self._scan = _database(literals).scan

    def first_end(self, data: memoryview) -> int | None:
        """Where the first match ends. The search stops there."""
        ends: list[int] = []
        try:
            self._scan(data, _stop_at_first, 0, ends)  # type: ignore[type-var, arg-type]
        except hyperscan.ScanTerminated:
            return ends[0]
        return None

    def matches(self, data: bytes) -> list[tuple[int, int]]:
        """The start of each match and the number of its literal, in order."""
        found: list[tuple[int, int]] = []

        def note(number: int, start: int, end: int, flags: int, context: object) -> bool:
            found.append((end - self._lengths[number], number))
            return len(found) >= _MAX_MATCHES

        with contextlib.suppress(hyperscan.ScanTerminated):
            self._scan(data, note)
        return sorted(found)


def _stop_at_first(number: int, start: int, end: int, flags: int, ends: list[int]) -> bool:
    ends.append(end)
    return True


def _database(literals: Sequence[bytes]) -> hyperscan.Database:
    # One home folder may serve nodes of several architectures.
    cache = cache_file(f"{zlib.crc32(b'|'.join(literals)):08x}-{platform.machine()}.hyperscan")
    if cache:
        with contextlib.suppress(OSError, hyperscan.error):
            database = hyperscan.loadb(cache.read_bytes(), hyperscan.HS_MODE_BLOCK)
            database.scratch = hyperscan.Scratch(database)
            return database
    database = hyperscan.Database()
    database.compile(expressions=literals, ids=list(range(len(literals))), flags=0, literal=True)
    if cache:
        with contextlib.suppress(OSError):
            cache.write_bytes(hyperscan.dumpb(database))
    return database
