"""Walking the blocks of one file: anchors to lines, and everything else to the assembler or the look-back."""

import io
import itertools
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence

from ..events import NOBODY, Event, Exit, Kill, Notice, Piece
from ..reading import Block, count_newlines
from . import cpp_stacks
from .assembler import Assembler
from .budget import Budget
from .dense import DenseCalls
from .lines import NOTHING_NEW, LineReader, Record
from .noise import RepeatedTracebacks
from .ordinary import LookBack
from .repeats import Repeats
from .shapes import messages
from .tracebacks import TracebackBodies

PARSES_PER_FILE = 40_000
PARSES_FOR_THE_END = 10_000
_BLOCKS_AT_THE_END = 5
_WRAPPED_LINES = 4
_MAX_LISTED = 20
_ENDINGS = {Exit, Kill, Notice}
_NEWLINE = ord("\n")
_OF_A_BAR = re.compile(rb"%\||it/s|s/it")
"""The bar of a stream has a rate, and no percentage."""


class Scanner:
    """`everything` makes an event of each COLL line, and of each line that only repeats another.

    Without `reuse_shapes` Lark parses every message.
    """

    def __init__(self, file: str, everything: bool = False, reuse_shapes: bool = True) -> None:
        self.budget = Budget(PARSES_PER_FILE if reuse_shapes else float("inf"))
        self.repeats = Repeats()
        self._reader = LineReader(file, self.budget, reuse_shapes, None if everything else self.repeats)
        # A trial reading must not make the real line that follows it look like a repeat.
        self._trial_reader = LineReader(file, self.budget, reuse_shapes)
        self._assembler = Assembler(file, self.budget)
        self.look_back = LookBack(file)
        self._dense = None if everything else DenseCalls(self._reader)
        self.noise = RepeatedTracebacks()
        self.not_understood = 0
        self.not_understood_lines: list[int] = []
        self.has_gaps = False
        self._joined_until = 0
        self._events: list[Event] = []

    def scan(self, blocks: Iterable[Block]) -> Iterator[Sequence[Event]]:
        """The events, a block's at a time."""
        ahead: deque[Block] = deque()
        for block in blocks:
            ahead.append(block)
            # A file's end gets parses of its own, so once they may run short, its blocks must be known for the last.
            while len(ahead) > (_BLOCKS_AT_THE_END if self.budget.parses <= PARSES_PER_FILE * 3 // 4 else 1):
                yield self._scan_block(ahead.popleft())
        self.budget.renew(PARSES_FOR_THE_END)
        for block in ahead:
            yield self._scan_block(block)
        yield self._assembler.finish()
        for line, number in self.repeats.unfinished.values():
            yield [event for event, _ in self._trial_reader.read(line, number) or ()]
        yield self.look_back.at_end()

    def _scan_block(self, block: Block) -> list[Event]:
        block, omitted = self._thinned(block)
        self._events = []
        data, size, first_line = block.data, len(block.data), block.first_line
        assembler, recall = self._assembler, self._reader.recall
        view, next_anchor = memoryview(data), messages().literals.first_end
        stream = io.BytesIO(data)  # twice as fast as `find` and a slice
        seek, readline = stream.seek, stream.readline
        end = index = anchor_end = 0
        while end < size:
            seek(start := end)
            line = readline()
            end += len(line)
            line, number = line.rstrip(b"\r\n"), first_line + index
            # Messages come in runs, so anchors are sought only once a line has a shape that is not known.
            records = recall(line, number)
            if records is None:
                if not assembler.is_open and (stack := cpp_stacks.recall(line, data, start)):
                    end, index = start + len(stack[0]), index + stack[1]
                    continue
                anchor_end = anchor_end if anchor_end > start else start + (next_anchor(view[start:]) or size + 1)
                if anchor_end > end:
                    end = size if anchor_end > size else data.rfind(b"\n", start, anchor_end) + 1
                    index = self._pass_over(block, start, end, index)
                    continue
                records = self._read_new(line, number, data, end)
            if omitted and index in omitted:
                records = [DenseCalls.standing_for(records[0], omitted[index])]
            index += 1
            if records:
                self._recognised(records, line, number, block, start, end)
                if type(first := records[0][0]) is Piece and first.kind == "traceback":
                    end, index = self._take_frames(first, data, start, end, index)
            elif records is not NOTHING_NEW or assembler.is_open:
                self._unrecognised(line, number, block, start, end, index)
        return self._events

    def _thinned(self, block: Block) -> tuple[Block, dict[int, int]]:
        """Also how many COLL lines were blanked, by the index of the line that stands for them."""
        data, omitted = self._dense.thin(block.data) if self._dense else (block.data, {})
        data = self.noise.thin(data) if self._dense else data
        self.has_gaps |= b"\0" in data
        return block if data is block.data else block._replace(data=data), omitted

    def _recognised(self, records: list[Record], line: bytes, number: int, block: Block, start: int, end: int) -> None:
        (first, message_start), look_back = records[0], self.look_back
        ready = self._assembler.feed(line, number, records)
        if type(first) is Notice and first.kind == "checkpoint":
            look_back.keep(block, start, end, number - block.first_line + 1)
        elif _OF_A_BAR.search(line, 0, message_start):
            look_back.keep_bar(line[:message_start], number)
        if ready:
            if look_back.has_text and (ready[0].is_failure or ready[-1].is_failure):
                self._events += look_back.before(ready[-1])
            self._events += ready
        if type(first) in _ENDINGS:
            self.repeats.recent.clear()  # a restart may fail in exactly the same words

    def _take_frames(self, header: Piece, data: bytes, start: int, end: int, index: int) -> tuple[int, int]:
        """Returns where the next line to read starts, and its index."""
        if not (body := TracebackBodies.take(data, start, end)):
            return end, index
        frames, lines, end = body
        self._assembler.take_frames(frames, lines)
        self.noise.note((header.speaker, lines, frames[-1:]), data, start, end)
        return end, index + lines

    def _pass_over(self, block: Block, start: int, end: int, index: int) -> int:
        """Deal with lines that have no anchor, the first of which has this index. Returns the index after them."""
        data = block.data
        while start < end and self._assembler.is_open:
            stop = data.find(b"\n", start, end) + 1 or end
            number = block.first_line + index
            index += 1
            self._unrecognised(data[start:stop].rstrip(b"\r\n"), number, block, start, stop, index)
            start = stop
        if start < end:
            counted = block.newlines if end == len(data) else None
            lines = count_newlines(data[start:end]) if counted is None else counted - index
            index += lines + (data[end - 1] != _NEWLINE)
            if not self.look_back.keep(block, start, end, index):
                cpp_stacks.remember(data, start, end, lines)
        return index

    def _unrecognised(self, line: bytes, number: int, block: Block, start: int, end: int, next_index: int) -> None:
        """A line without a message belongs to an open record, or else to the ordinary output."""
        ready = self._assembler.feed(line, number, []) if self._assembler.is_open else None
        if ready is None:
            if line.find(b".cpp:") < 0 and line.find(b"] NCCL INFO ") < 0 and line.find(b"what():") < 0:
                self.look_back.keep(block, start, end, next_index)
        elif ready:
            if self.look_back.has_text and (ready[0].is_failure or ready[-1].is_failure):
                self._events += self.look_back.before(ready[-1])
            self._events += ready

    def _read_new(self, line: bytes, number: int, data: bytes, end: int) -> list[Record]:
        records = self._reader.read(line, number)
        return self._read_broken(line, number, data[end : end + 1000]) if records is None else records

    def _read_broken(self, line: bytes, number: int, following: bytes) -> list[Record]:
        """A message that does not parse may go on in the next lines. Otherwise it gives what is left of it."""
        if number <= self._joined_until:
            return []
        if records := self._read_wrapped(line, number, following):
            return records
        records = self._trial_reader.read_remains(line, number)
        if (
            len(records) == 1
            and records[0][0].speaker == NOBODY
            and self._assembler.awaits_the_end_of_a_timeout(number)
        ):
            return []
        self.not_understood += 1
        if len(self.not_understood_lines) < _MAX_LISTED:
            self.not_understood_lines.append(number)
        return records

    def _read_wrapped(self, line: bytes, number: int, following: bytes) -> list[Record]:
        # Once parses are refused, nearly every line of a file may come here, and joining would multiply its cost.
        if self.budget.is_spent:
            return []
        continuation = [each.strip() for each in following.split(b"\n")[:_WRAPPED_LINES]]
        for glue in (b" ", b""):
            if found := self._trial_reader.read_joined(glue.join([line, *continuation]), number, len(line)):
                records, end = found
                ends = itertools.accumulate((len(glue + each) for each in continuation), initial=len(line))
                # The line after a message's last field may still be its end.
                self._joined_until = number + max(1, sum(each < end for each in ends))
                return records
        return []
