"""The files in which Kubernetes' container runtimes keep a pod's output."""

import re
from collections.abc import Iterable, Iterator

from ..lines import numbered, whole_lines
from .records import Record, plain

_HEAD = re.compile(r"\d{4}-\d\d-\d\dT\S{8,32} (std(?:out|err)) ([FP]) ?")


def starts(head: bytes) -> bool:
    return head[4:5] == b"-" and bool(_HEAD.match(head[:80].decode(errors="replace")))


def read(chunks: Iterable[bytes]) -> Iterator[list[Record]]:
    """The head of a line stays, because the grammar of prefixes reads its time."""
    for data, numbers in numbered(whole_lines(chunks)):
        records = []
        for number, line in zip(numbers, data.decode(errors="replace").split("\n"), strict=False):
            if head := _HEAD.match(line):
                text = line[head.end() :] + "\n" * (head[2] == "F")
                records.append(Record(text, number, lead=head[0], part_of=head[1]))
            else:
                records.append(plain(line, number))
        yield records
