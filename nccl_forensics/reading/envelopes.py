"""Taking log text out of docker's JSON, CRI files and cloud exports."""

import json
import re
from collections.abc import Callable, Iterable, Iterator

from .limits import LONGEST_LINE

Lines = list[tuple[int, bytes]]
"""Each with the number of the file's line that holds it."""
Unpacker = Callable[[Iterable[Lines]], Iterator[Lines]]
"""From batches of records to batches of lines. A line whose parts span two batches comes whole in the later one."""

_JSON_TEXT = re.compile(rb'"(log|message|MESSAGE|textPayload|py_callstack)"\s*:\s*("[^"\\]*(?:\\.[^"\\]*)*")')
_CRI = re.compile(rb"(\d{4}-\d\d-\d\dT\S{8,32} (std(?:out|err))) ([FP]) ?")


def unpacker_for(head: bytes) -> Unpacker | None:
    if _CRI.match(head):
        return _unpack_cri
    if re.match(rb'\s*[{\[][\s{]*"', head) and (first := _JSON_TEXT.search(head, 0, 4096)):
        return _unpack_json if first.start() < 2048 else None
    return None


def _unpack_json(batches: Iterable[Lines]) -> Iterator[Lines]:
    partial, number = b"", 0
    for records in batches:
        lines: Lines = []
        for number, record in records:
            # What is not JSON, such as a C++ error among an application's JSON lines, is text already.
            texts = [_decode(match) for match in _JSON_TEXT.finditer(record)] or [record + b"\n"]
            *whole, partial = (partial + b"".join(texts)).split(b"\n")
            if len(partial) > LONGEST_LINE:
                whole, partial = [*whole, partial], b""
            lines += [(number, line) for line in whole]
        yield lines
    if partial:
        yield [(number, partial)]


def _decode(match: re.Match[bytes]) -> bytes:
    try:
        text: bytes = json.loads(match[2].decode(errors="replace"), strict=False).encode(errors="replace")
    except ValueError:
        text = match[2]
    # Only docker keeps the newline, and its records without one are continued by the next.
    return text if match[1] == b"log" or text.endswith(b"\n") else text + b"\n"


def _unpack_cri(batches: Iterable[Lines]) -> Iterator[Lines]:
    unfinished: dict[bytes, tuple[int, bytes]] = {}
    for records in batches:
        lines: Lines = []
        for number, record in records:
            match = _CRI.match(record)
            line = number, record
            if match and (begun := unfinished.pop(match[2], None)):
                line = begun[0], begun[1] + record[match.end() :]
            if match and match[3] == b"P" and len(line[1]) <= LONGEST_LINE:
                unfinished[match[2]] = line
            else:
                lines.append(line)
        yield sorted(lines)
    yield sorted(unfinished.values())
