"""Walking the blocks of one file: anchors to lines, and everything else to the assembler or the look-back."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator

from ..events import Event, Exit, Kill, Notice, Piece
from ..reading import Block
from .assembler import Assembler
from .dense import DenseCalls
from .lines import LineReader, Record
from .ordinary import LookBack
from .shapes import Budget, messages

PARSES_PER_FILE = 40_000
PARSES_FOR_THE_END = 10_000
_MAX_LISTED = 20
_ENDINGS = (Exit, Kill, Notice)
# The indented lines that follow a traceback's header with the same prefix.
_TRACEBACK_BODY = re.compile(rb"([^\n]{0,200}?)Traceback \(most recent call last\):\n((?:\1 [^\n]*\n)+)")


class Scanner:
    """`everything` makes an event of each COLL line and repeated timeout. Without `reuse_shapes` Lark parses every message."""

    def __init__(self, file: str, everything: bool = False, reuse_shapes: bool = True) -> None:
        self.budget = Budget(PARSES_PER_FILE if reuse_shapes else float("inf"))
        self._reader = LineReader(file, self.budget, reuse_shapes, drop_repeats=not everything)
        self._assembler = Assembler(file, self.budget)
        self.look_back = LookBack(file)
        self._dense = None if everything else DenseCalls(self._reader)
        self.not_understood = 0
        self.not_understood_lines: list[int] = []
        self.has_gaps = False
        self._joined_until = 0

    @property
    def repeats(self) -> int:
        return self._reader.repeats

    def scan(self, blocks: Iterable[Block]) -> Iterator[Event]:
        previous = None
        for block in blocks:
            if previous:
                yield from self._scan_block(previous)
            previous = block
        if previous:
            self.budget.parses = max(self.budget.parses, PARSES_FOR_THE_END)
            yield from self._scan_block(previous)
        yield from self._assembler.finish()
        yield from self.look_back.read(at_end=True)

    def _scan_block(self, block: Block) -> list[Event]:
        data, omitted = self._dense.thin(block.data) if self._dense else (block.data, {})
        self.has_gaps |= b"\0" in data
        block = block._replace(data=data)
        hits = messages().offsets(data)
        events: list[Event] = []
        assembler, look_back = self._assembler, self.look_back
        position = index = next_hit = 0
        while position < len(data):
            if not assembler.is_open:
                start = data.rfind(b"\n", position, hits[next_hit]) + 1 if next_hit < len(hits) else len(data)
                if start > position:
                    if start == len(data):
                        look_back.keep(block, position, start, None)
                        break
                    index += data.count(b"\n", position, start)
                    look_back.keep(block, position, start, index)
                    position = start
            end = data.find(b"\n", position) % (len(data) + 1)
            number = block.line_numbers[index] if block.line_numbers else block.first_line + index
            line = data[position:end].rstrip(b"\r")
            first_hit, next_hit = next_hit, bisect_left(hits, end, next_hit)
            records = self._reader.read(line, number) if first_hit < next_hit else []
            if records is None:
                records = self._read_wrapped(line, number, data[end + 1 : end + 1000])
            if index in omitted:
                records = [DenseCalls.standing_for(records[0], omitted[index])]
            first = records[0][0] if records else None
            ready = assembler.feed(line, number, records) if records or assembler.is_open else None
            if (ready is None and b".cpp:" not in line and b"what():" not in line) or (
                type(first) is Notice and first.kind == "checkpoint"
            ):
                look_back.keep(block, position, end + 1, index + 1)
            elif records and b"%|" in line:
                look_back.keep_bar(line[: records[0][1]], number)
            if type(first) in _ENDINGS and self._reader.recent:
                self._reader.recent.clear()  # a restart may fail in exactly the same words
            if ready:
                if look_back.has_text and (ready[0].is_failure or ready[-1].is_failure):
                    events += look_back.read()
                events += ready
            if type(first) is Piece and first.kind == "traceback" and (body := _TRACEBACK_BODY.match(data, position)):
                # Thousands of ranks print the same frames, so they are taken at once and parsed only the first time.
                index += assembler.take_frames(body[2], body[1])
                end = body.end() - 1
                next_hit = bisect_left(hits, end, next_hit)
            position, index = end + 1, index + 1
        return events

    def _read_wrapped(self, line: bytes, number: int, following: bytes) -> list[Record]:
        """A message that does not parse may go on in the next lines."""
        if number <= self._joined_until:
            return []
        continuation = following.split(b"\n")[:2]
        for glue in (b" ", b""):
            records = self._reader.read(glue.join([line, *(each.strip() for each in continuation)]), number)
            if records and records[0][1] < len(line):
                self._joined_until = number + 1
                return records[:1]
        self.not_understood += 1
        if len(self.not_understood_lines) < _MAX_LISTED:
            self.not_understood_lines.append(number)
        return []
