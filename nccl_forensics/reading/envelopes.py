"""Taking log text out of docker's JSON, CRI files and cloud exports."""

import json
import re
from collections.abc import Callable

Unpacker = Callable[[bytes, int], tuple[bytes, list[int]]]

_JSON_TEXT = re.compile(rb'"(log|message|MESSAGE|textPayload|py_callstack)"\s*:\s*("[^"\\]*(?:\\.[^"\\]*)*")')
_CRI = re.compile(rb"(\d{4}-\d\d-\d\dT\S{8,32} (std(?:out|err))) ([FP]) ?")


def unpacker_for(head: bytes) -> Unpacker | None:
    if _CRI.match(head):
        return _unpack_cri
    if re.match(rb'\s*[{\[][\s{]*"', head) and (first := _JSON_TEXT.search(head, 0, 4096)):
        return _unpack_json if first.start() < 2048 else None
    return None


def _unpack_json(chunk: bytes, first_line: int) -> tuple[bytes, list[int]]:
    lines: list[bytes] = []
    numbers: list[int] = []
    partial = b""
    for number, record in enumerate(chunk.split(b"\n"), first_line):
        # What is not JSON, such as a C++ error among an application's JSON lines, is text already.
        texts = [_decode(match) for match in _JSON_TEXT.finditer(record)] or [record + b"\n"]
        *whole, partial = (partial + b"".join(texts)).split(b"\n")
        lines += whole
        numbers += [number] * len(whole)
    return b"\n".join([*lines, partial]), [*numbers, number]


def _decode(match: re.Match[bytes]) -> bytes:
    try:
        text: bytes = json.loads(match[2].decode(errors="replace"), strict=False).encode(errors="replace")
    except ValueError:
        text = match[2]
    # Only docker keeps the newline, and its records without one are continued by the next.
    return text if match[1] == b"log" or text.endswith(b"\n") else text + b"\n"


def _unpack_cri(chunk: bytes, first_line: int) -> tuple[bytes, list[int]]:
    lines: list[bytes] = []
    numbers: list[int] = []
    unfinished: dict[bytes, int] = {}
    for number, record in enumerate(chunk.split(b"\n"), first_line):
        match = _CRI.match(record)
        if match and match[2] in unfinished:
            index = unfinished.pop(match[2])
            lines[index] += record[match.end() :]
        else:
            index = len(lines)
            lines.append(record)
            numbers.append(number)
        if match and match[3] == b"P":
            unfinished[match[2]] = index
    return b"\n".join(lines), numbers
