"""Taking a traceback's frames at once. Thousands of ranks print the same ones, so they are parsed only once."""

import functools
import re
from typing import NamedTuple

from ..events import Frame, Piece, SharedFrames
from .budget import Budget
from .lines import LineReader

MAX_FRAMES = 400
HEADER = b"Traceback (most recent call last):\n"
_LONGEST_PREFIX = 200
_BODY = re.compile(rb"([^\n]*?)" + re.escape(HEADER) + rb"((?:\1 [^\n]*\n)+)")


class Body(NamedTuple):
    lines: list[bytes]
    """Without their prefixes. An empty first item makes `join` put one before each line."""
    frames: tuple[Frame, ...]


class TracebackBodies:
    """Reads the indented lines that follow a traceback's header with the same prefix."""

    _last = Body([], ())
    """Shared by all files, because the next node's ranks will print it too."""

    @classmethod
    def take(cls, data: bytes, header_start: int, start: int) -> tuple[tuple[Frame, ...], int, int] | None:
        """The frames, the number of lines and the end of the body under the line data[header_start:start]."""
        if not data.endswith(HEADER, header_start, start) or start - header_start > _LONGEST_PREFIX + len(HEADER):
            return None
        prefix, body = data[header_start : start - len(HEADER)], cls._last
        text = prefix.join(body.lines)
        if not text or not data.startswith(text, start) or data.startswith(prefix + b" ", start + len(text)):
            if not (match := _BODY.match(data, header_start)):
                return None
            text = match[2]
            cls._last = body = _parse_body(text.replace(prefix, b"") if prefix else text)
        return body.frames, len(body.lines) - 1, start + len(text)


@functools.lru_cache(1024)
def _parse_body(body: bytes) -> Body:
    reader = LineReader("", Budget())
    frames: list[Frame] = []
    lines = body.split(b"\n")[:-1]
    wants_source = False
    for line in lines[-4 * MAX_FRAMES :]:
        records = reader.read(line, 0)
        piece = records[0][0] if records else None
        if isinstance(piece, Piece) and piece.kind == "frame":
            frames.append(Frame(piece.file or "", piece.line_number or 0, piece.function or "<module>"))
            wants_source = True
        elif wants_source:
            frames[-1] = frames[-1]._replace(source=line.strip()[:200].decode(errors="replace"))
            wants_source = False
    return Body([b"", *(line + b"\n" for line in lines)], SharedFrames(frames))
