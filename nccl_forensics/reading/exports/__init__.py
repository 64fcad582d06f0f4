"""Taking the log out of an export: a table, JSON of any layout, a notebook or a container runtime's file.

Each format has a reader that gives records. All that follows, their order, parts and sources, is the same for all.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..kinds import JSON_START
from ..lines import Lines
from . import cri, json_documents, json_lines, tables
from .joining import Joiner
from .order import Order, in_time_order, order_of
from .records import Reader, Record

_SAMPLE_BYTES = 2**18


class Export(NamedTuple):
    read: Reader
    sample: list[Record]

    def unpack(self, chunks: Iterable[bytes]) -> Iterator[Lines]:
        joiner = Joiner(self.sample)
        if (order := order_of(self.sample)) is not Order.PRINTED:
            return joiner.join(in_time_order(self.read(chunks), order))
        return joiner.join(json_lines.read_quickly(chunks) if self.read is json_lines.read else self.read(chunks))


def recognise(name: str, head: bytes) -> Export | None:
    for read in _readers(name, head):
        sample = [record for batch in read([head[:_SAMPLE_BYTES]]) for record in batch]
        if any(not record.is_plain for record in sample):
            return Export(read, sample)
    return None


def _readers(name: str, head: bytes) -> Iterator[Reader]:
    if cri.starts(head):
        yield cri.read
    if JSON_START.match(head) and not json_lines.starts(head):
        yield json_documents.read
    if table := tables.reader_for(name, head):
        yield table
    if json_lines.occur_in(head[:_SAMPLE_BYTES]):
        yield json_lines.read
