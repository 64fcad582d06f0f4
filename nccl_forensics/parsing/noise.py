"""Blanking a traceback that a handler logs again and again, as a loader does for each unreadable file."""

import re

from .tracebacks import HEADER

_REPEATS = 100
"""A process dies once, so a traceback that one stream has printed this often is caught."""
_MAX_PATTERNS = 16
_LONGEST_NAME = 120


class RepeatedTracebacks:
    def __init__(self) -> None:
        self.count = 0
        """How many were blanked."""
        self._seen: dict[object, int] = {}
        self._blanks: dict[re.Pattern[bytes], bytes] = {}

    def note(self, key: object, data: bytes, start: int, end: int) -> None:
        """data[start:end] is a header and its frames. `key` is the same for a stream's equal tracebacks."""
        seen = self._seen[key] = self._seen.get(key, 0) + 1
        if seen % _REPEATS or len(self._blanks) == _MAX_PATTERNS:
            return
        prefix, _, frames = data[start:end].partition(HEADER)
        name = data[end : end + len(prefix) + _LONGEST_NAME].partition(b"\n")[0].removeprefix(prefix).partition(b":")[0]
        lines = [line.removeprefix(prefix) for line in frames.splitlines(keepends=True)]
        any_process = re.sub(rb"\d+", rb"\\d+", re.escape(prefix))
        pattern = any_process.join(map(re.escape, [HEADER, *lines, name])) + rb"[^\n]*"
        self._blanks[re.compile(pattern)] = b"\n" * (len(lines) + 1)

    def thin(self, data: bytes) -> bytes:
        """A block's last traceback stays, since it may be the last before the job failed."""
        if not self._blanks or (last := data.rfind(HEADER)) <= 0:
            return data
        earlier = data[:last]
        for pattern, blank in self._blanks.items():
            earlier, count = pattern.subn(blank, earlier)
            self.count += count
        return earlier + data[last:]
