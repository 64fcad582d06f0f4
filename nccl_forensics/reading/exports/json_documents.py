"""JSON in any layout: an array, a service's whole answer, a notebook, or indented objects one after another.

A value that is too large to hold, or is cut, is entered, and the values inside it are read in its place.
"""

import codecs
import itertools
import json
import re
from collections.abc import Generator, Iterable, Iterator

from .records import TEXT_KEYS, Record, plain, plain_key, records_in

_WINDOW = 2**21
"""A value of this many characters is always read whole."""
_BATCH = 4096
_MOST_ENTERED = 200
"""In one window. Each costs a pass over it, and only damage leads to so many."""
_MOST_STRINGS_BETWEEN = 5000
_STRING = re.compile(r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"')
_BETWEEN_VALUES = re.compile(r'[\s,\]}]*(?:"([^"\n]{0,200})"\s*:\s*(?:-?\d[\d.eE+-]*|true|false|null)?)?')
_OPENING = re.compile(r'\{\s*"|\[\s*[{\["]')
_DECODER = json.JSONDecoder(strict=False)


def read(chunks: Iterable[bytes]) -> Iterator[list[Record]]:
    walk = _Walk()
    pieces: list[str] = []
    size = 0
    for piece in codecs.iterdecode(chunks, "utf-8", "replace"):
        pieces.append(piece)
        if (size := size + len(piece)) >= 2 * _WINDOW:
            pieces = [(yield from walk.through("".join(pieces), keep=_WINDOW))]
            size = len(pieces[0])
    yield from walk.through("".join(pieces), keep=0)


class _Walk:
    def __init__(self) -> None:
        self._line = 1
        self._key = ""
        self._entered = 0

    def through(self, text: str, keep: int) -> Generator[list[Record], None, str]:
        """Returns the text that is left, which is at most `keep` characters."""
        records: list[Record] = []
        start = self._entered = 0
        while start < len(text) - keep:
            end = self._step(text, start, records)
            self._line += text.count("\n", start, end)
            start = end
            if len(records) >= _BATCH:
                yield records
                records = []
        yield records
        return text[start:]

    def _step(self, text: str, start: int, records: list[Record]) -> int:
        """Reads a key, a value or a line that is not JSON, and returns where it ends."""
        between = _BETWEEN_VALUES.match(text, start)
        at = between.end() if between else start
        if between and between[1] is not None:
            self._key = plain_key(between[1])
            return at
        is_opening = bool(_OPENING.match(text, at))
        if (is_opening or text.startswith(('"', "{}", "[]"), at)) and self._entered < _MOST_ENTERED:
            try:
                return self._value(text, start, at, records)
            except (ValueError, RecursionError):
                self._entered += 1
                if is_opening:
                    return at + 1
        start_of_line = text.rfind("\n", start, at) + 1 or at
        end = text.find("\n", at) % (len(text) + 1)
        if at < len(text):
            records.append(plain(text[start_of_line:end], self._line + text.count("\n", start, at)))
        return end

    def _value(self, text: str, start: int, at: int, records: list[Record]) -> int:
        value, end = _DECODER.raw_decode(text, at)
        is_text = type(value) is str and self._key in TEXT_KEYS
        found = [Record(value)] if is_text else records_in(value, self._key)
        line, is_one_line = self._line, text.find("\n", at, end) < 0
        for record in found:
            literal = None if is_one_line else _literal_of(record.text, text, at, end)
            place = literal.start() if literal else at
            line += text.count("\n", start, place)
            record.line, start = line, place
            at = literal.end() if literal else at
        records += found
        return end


def _literal_of(wanted: str, text: str, start: int, end: int) -> re.Match[str] | None:
    """The string that a record's text came from. The decoder does not say where it found a value."""
    first_line = wanted.partition("\n")[0]
    for literal in itertools.islice(_STRING.finditer(text, start, end), _MOST_STRINGS_BETWEEN):
        value = _DECODER.decode(literal[0]) if "\\" in literal[0] else literal[0][1:-1]
        if value.partition("\n")[0] == first_line or (value.startswith('{"') and _holds(value, wanted)):
            return literal
    return None


def _holds(wrapped: str, wanted: str) -> bool:
    return any(record.text == wanted for record in records_in({"text": wrapped}))
