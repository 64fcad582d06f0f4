"""One line to its events. A line can hold several records, each with its own prefixes."""

from typing import NamedTuple

from ..events import NOBODY, Event, NcclCall, Notice, Origin
from .mapping import builder
from .prefixes import overlay, read_lead
from .shapes import Budget, messages

_QUOTE_BYTES = 480
_MAX_RECORDS = 2000
_MUST_PARSE = {"watchdog", "mismatch"}


class Record(NamedTuple):
    event: Event
    start: int


class LineReader:
    def __init__(self, file: str, budget: Budget, reuse_shapes: bool = True) -> None:
        self.file, self.budget, self._reuse = file, budget, reuse_shapes
        self._messages = messages()
        self._host = b""

    def read(self, line: bytes, number: int, hits: list[tuple[int, int]] | None = None) -> list[Record] | None:
        """None if the line looks as if it should parse, and does not."""
        if hits is None:
            hits = self._messages.hits(line)
        if len(hits) > 1 and self._host and (seam := line.find(self._host, hits[0][0], hits[-1][0])) > 0:
            return self._read_torn(line, number, seam)
        records: list[Record] = []
        speaker = wrappers = NOBODY
        floor, clock, suspicious = 0, None, False
        for at, anchor in hits[:_MAX_RECORDS]:
            if at < floor:
                continue
            if not (match := self._messages.match(line, at, anchor, floor, self.budget, self._reuse)):
                suspicious |= bool(self._messages.families[anchor] & _MUST_PARSE)
                continue
            start, plan, window = match
            if plan.rule == "relevant":
                suspicious |= at == hits[-1][0] and read_lead(line[: start + plan.end], self.budget)[0].level != "I"
                continue
            lead, own_clock = read_lead(line[floor:start], self.budget, not floor)
            if not floor:
                speaker, wrappers = lead.speaker, lead.wrappers
            else:
                speaker = overlay(wrappers if lead.starts_record else speaker, lead.speaker)
            clock = own_clock or clock
            first = 0 if start < _QUOTE_BYTES // 2 else start - _QUOTE_BYTES // 3
            text = line[first : first + _QUOTE_BYTES].decode(errors="replace")
            focus = start - first if text.isascii() else len(line[first:start].decode(errors="replace"))
            try:
                event = builder(plan.rule, plan.names)(
                    Origin(self.file, number, text, clock, focus), speaker, plan.cut(window)
                )
            except ValueError:
                # Hex letters where the shape's first line had a decimal number.
                return LineReader(self.file, self.budget, reuse_shapes=False).read(line, number)
            records.append(Record(event, start))
            if not floor and speaker.host and type(event) in (NcclCall, Notice):
                self._host = speaker.host.encode() + b":"
            floor = start + plan.end
        return None if suspicious and not records else records

    def _read_torn(self, line: bytes, number: int, seam: int) -> list[Record]:
        """Split at a known host, because a pointer that is glued to one would swallow its start."""
        records: list[Record] = []
        host, start = self._host, 0
        while start < len(line):
            self._host = b""
            records += [Record(r.event, start + r.start) for r in self.read(line[start:seam], number) or ()]
            start, seam = seam, line.find(host, seam + 1) % (len(line) + 1)
        self._host = host
        return records
