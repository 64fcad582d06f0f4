"""Walking the blocks of one file: anchors to lines, and everything else to the assembler or the look-back."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator

from ..events import Event, Exit, Kill, Notice, Piece
from ..reading import Block
from .assembler import Assembler
from .dense import DenseCalls
from .lines import LineReader, Record
from .ordinary import LookBack
from .shapes import Budget, messages
from .tracebacks import TracebackBodies, header_ends

PARSES_PER_FILE = 40_000
PARSES_FOR_THE_END = 10_000
_MAX_LISTED = 20
_ENDINGS = {Exit, Kill, Notice}
_PERCENT = ord("%")  # one byte is found several times faster than two


class Scanner:
    """`everything` makes an event of each COLL line and repeated timeout.

    Without `reuse_shapes` Lark parses every message.
    """

    def __init__(self, file: str, everything: bool = False, reuse_shapes: bool = True) -> None:
        self.budget = Budget(PARSES_PER_FILE if reuse_shapes else float("inf"))
        self._reader = LineReader(file, self.budget, reuse_shapes, drop_repeats=not everything)
        # A trial reading must not make the real line that follows it look like a repeat.
        self._trial_reader = LineReader(file, self.budget, reuse_shapes)
        self._assembler = Assembler(file, self.budget)
        self._bodies = TracebackBodies()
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
        events: list[Event] = []
        assembler, look_back, read = self._assembler, self.look_back, self._reader.read
        size, first_line, line_numbers = len(data), block.first_line, block.line_numbers
        position = index = 0
        # Anchors are sought up to one header at a time, to spare the search the frames that are taken with it.
        for stop in (*header_ends(data), size):
            base, next_hit = position, 0
            hits = messages().offsets(data[base:stop])
            hits.append(size)
            while position < stop:
                hit = base + hits[next_hit]
                end = data.find(b"\n", position)
                if hit > end and not assembler.is_open:
                    if hit >= size:
                        look_back.keep(block, position, size, None)
                        return events
                    if end >= 0:
                        start = data.rfind(b"\n", position, hit) + 1
                        index += data.count(b"\n", position, start)
                        look_back.keep(block, position, start, index)
                        position, end = start, data.find(b"\n", hit)
                if end < 0:
                    end = size
                number = line_numbers[index] if line_numbers else first_line + index
                line = data[position:end].rstrip(b"\r")
                records: list[Record] | None = []
                if hit < end:
                    next_hit = bisect_left(hits, end - base, next_hit)
                    records = read(line, number)
                if records is None:
                    records = self._read_wrapped(line, number, data[end + 1 : end + 1000])
                if index in omitted:
                    records = [DenseCalls.standing_for(records[0], omitted[index])]
                first = records[0][0] if records else None
                ready = assembler.feed(line, number, records) if records or assembler.is_open else None
                if (ready is None and line.find(b".cpp:") < 0 and line.find(b"what():") < 0) or (
                    type(first) is Notice and first.kind == "checkpoint"
                ):
                    look_back.keep(block, position, end + 1, index + 1)
                elif records and _PERCENT in line and b"%|" in line:
                    look_back.keep_bar(line[: records[0][1]], number)
                if type(first) in _ENDINGS and self._reader.recent:
                    self._reader.recent.clear()  # a restart may fail in exactly the same words
                if ready:
                    if look_back.has_text and (ready[0].is_failure or ready[-1].is_failure):
                        events += look_back.read()
                    events += ready
                line_start, position, index = position, end + 1, index + 1
                is_header = type(first) is Piece and first.kind == "traceback"
                if is_header and (body := self._bodies.take(data, line_start, position)):
                    frames, lines, position = body
                    assembler.take_frames(frames, lines)
                    index += lines
        return events

    def _read_wrapped(self, line: bytes, number: int, following: bytes) -> list[Record]:
        """A message that does not parse may go on in the next lines."""
        if number <= self._joined_until:
            return []
        continuation = following.split(b"\n")[:2]
        # Once the budget is spent, nearly every line of a file comes here, and joining would triple its cost.
        for glue in (b" ", b"") if self.budget.parses > 0 else ():
            records = self._trial_reader.read(glue.join([line, *(each.strip() for each in continuation)]), number)
            if records and records[0][1] < len(line):
                self._joined_until = number + 1
                return records[:1]
        self.not_understood += 1
        if len(self.not_understood_lines) < _MAX_LISTED:
            self.not_understood_lines.append(number)
        return []
