"""JSON with a record on each line, among which there may be lines of plain text."""

import functools
import json
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec

from ..lines import Lines, count_newlines, numbered, whole_lines
from .records import PROGRESS_KEYS, SOURCE_KEYS, TEXT_KEYS, TRACEBACK_KEYS, Record, plain, plain_key, records_in

_MEANINGFUL = {*TEXT_KEYS, *SOURCE_KEYS, *TRACEBACK_KEYS, *PROGRESS_KEYS}
_SCALAR = str | int | float | bool | None
_DOCKER_TEXT = "log"
_TEXT = operator.attrgetter("text")


def starts(head: bytes) -> bool:
    first, end, _ = head.lstrip().partition(b"\n")
    return bool(end) and _decode(first) is not None


def occur_in(head: bytes) -> bool:
    return b"{" in head and (head.startswith(b'{"') or b'\n{"' in head)


def read(chunks: Iterable[bytes]) -> Iterator[list[Record]]:
    return map(_records, numbered(whole_lines(chunks)))


def read_quickly(chunks: Iterable[bytes]) -> Iterator[list[Record] | Lines]:
    """Where it can, it gives the lines themselves, and so no times."""
    return (_texts(lines) or _records(lines) for lines in numbered(whole_lines(chunks)))


def _records(lines: Lines) -> list[Record]:
    if occur_in(lines.data) or lines.data.lstrip().startswith((b"{", b"[")):
        return list(_each_record(lines))
    return [plain(lines.data.decode(errors="replace"), lines.numbers[0])]


def _decode(line: bytes) -> Any:
    if not line.startswith((b"{", b"[{", b"[[")):
        return None
    try:
        return msgspec.json.decode(line)
    except (ValueError, RecursionError):
        try:
            # Python's own writer puts out NaN and lone surrogates, which are not JSON.
            return json.loads(line.decode(errors="replace"), strict=False)
        except (ValueError, RecursionError):
            return None


def _each_record(lines: Lines) -> Iterator[Record]:
    for number, line in zip(lines.numbers, lines.data.split(b"\n"), strict=False):
        # What is no record, such as a C++ error or a line of metrics, is text already.
        for record in records_in(_decode(line)) or [plain(line.decode(errors="replace"), number)]:
            record.line = number
            yield record


def _texts(lines: Lines) -> Lines | None:
    """If all are like the first, and hold one line each and nothing else of use, the decoder can do all the work."""
    first = _decode(lines.data[: lines.data.find(b"\n")])
    keys = [key for key in first if plain_key(key) in _MEANINGFUL] if type(first) is dict else []
    if len(keys) != 1 or plain_key(keys[0]) not in TEXT_KEYS or dict in map(type, first.values()):
        return None
    try:
        texts = list(map(str.encode, map(_TEXT, _decoder(keys[0], tuple(first))(lines.data))))
    except ValueError:
        return None
    data, is_docker = b"".join(texts), keys == [_DOCKER_TEXT]
    if not is_docker and b"\n" not in data:
        data = b"\n".join(texts) + b"\n"
    elif count_newlines(data) != len(texts) or not data.endswith(b"\n"):
        return None
    elif not is_docker and not all(text.endswith(b"\n") for text in texts):
        return None  # a record of docker's that does not end its line is a part, and so is rightly joined
    return Lines(data, lines.numbers) if len(texts) == len(lines.numbers) and not occur_in(data) else None


@functools.lru_cache(16)
def _decoder(text_key: str, keys: tuple[str, ...]) -> Callable[[bytes], list[Any]]:
    # Docker's other fields never matter, and to skip them takes half as long as to check them.
    is_strict = text_key != _DOCKER_TEXT
    others = {f"other{index}": key for index, key in enumerate(keys) if is_strict and key != text_key}
    fields: list[Any] = [("text", str), *((name, _SCALAR, None) for name in others)]
    names = {"text": text_key, **others}
    row = msgspec.defstruct("Row", fields, rename=names, forbid_unknown_fields=is_strict, gc=False)
    return msgspec.json.Decoder(row).decode_lines
