"""JSON with a record on each line, among which there may be lines of plain text."""

import functools
import itertools
import json
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec

from ..lines import Lines, numbered, whole_lines
from .records import PROGRESS_KEYS, SOURCE_KEYS, TEXT_KEYS, TRACEBACK_KEYS, Record, plain, plain_key, records_in

_MEANINGFUL = {*TEXT_KEYS, *SOURCE_KEYS, *TRACEBACK_KEYS, *PROGRESS_KEYS}
_SCALAR = str | int | float | bool | None
_TEXT = operator.attrgetter("text")


def starts(head: bytes) -> bool:
    first, end, _ = head.lstrip().partition(b"\n")
    return bool(end) and _decode(first) is not None


def occur_in(head: bytes) -> bool:
    return b"{" in head and (head.startswith(b'{"') or b'\n{"' in head)


def read(chunks: Iterable[bytes], quickly: bool = False) -> Iterator[list[Record]]:
    """`quickly` gives up the times, for one record in place of a run of them."""
    for lines in numbered(whole_lines(chunks)):
        if not (occur_in(lines.data) or lines.data.lstrip().startswith((b"{", b"["))):
            yield [plain(lines.data.decode(errors="replace"), lines.numbers[0])]
        elif quickly and (run := _as_one_record(lines)):
            yield [run]
        else:
            yield list(_each_record(lines))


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


def _as_one_record(lines: Lines) -> Record | None:
    """If all are like the first, and hold one line each and nothing else of use, the decoder can do all the work."""
    first = _decode(lines.data[: lines.data.find(b"\n")])
    keys = [key for key in first if plain_key(key) in _MEANINGFUL] if type(first) is dict else []
    if len(keys) != 1 or plain_key(keys[0]) not in TEXT_KEYS:
        return None
    try:
        texts = list(map(_TEXT, _decoder(keys[0], tuple(first))(lines.data)))
    except ValueError:
        return None
    is_docker = plain_key(keys[0]) == "log"
    if all(map(str.endswith, texts, itertools.repeat("\n"))):
        text = "".join(texts)
    elif is_docker:
        return None
    else:
        text = "\n".join(texts) + "\n"
    if not len(texts) == len(lines.numbers) == text.count("\n") or ("{" in text and '{"' in text):
        return None
    return Record(text, lines.numbers[0], part_of="" if is_docker else None, spans=True)


@functools.lru_cache(16)
def _decoder(text_key: str, keys: tuple[str, ...]) -> Callable[[bytes], list[Any]]:
    others = {f"other{index}": key for index, key in enumerate(keys) if key != text_key}
    fields: list[Any] = [("text", str), *((name, _SCALAR, None) for name in others)]
    row = msgspec.defstruct("Row", fields, rename={"text": text_key, **others}, forbid_unknown_fields=True, gc=False)
    return msgspec.json.Decoder(row).decode_lines
