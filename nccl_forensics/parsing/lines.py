"""One line to its events. A line can hold several records, each with its own prefixes."""

import contextlib
import itertools
import re

from ..events import NOBODY, Event, Origin
from .mapping import NO_EVENT, builder
from .prefixes import LONG_LEAD, Layout, layout_of, overlay, read_clock, read_lead
from .repeats import Repeats, repeat_test
from .shapes import HEX, Budget, Plan, ShapeMemo, cutter, messages

_QUOTE_BYTES = 480
_LONGEST_MEMOISED = 2048
_MUST_PARSE = {"watchdog", "mismatch"}

Record = tuple[Event, int]
"""An event, and where in the line its message starts."""
NOTHING_NEW: list[Record] = []
"""The records of a line that repeats another. It is no ordinary output either."""


class _Step:
    """How to read one record from any line of one shape. Its prefixes lie between `floor` and `start`."""

    __slots__ = (
        "anchor", "anchor_span", "build", "cut", "first_layout", "floor", "focus", "is_bare", "is_repeat", "layout",
        "quote", "start",
    )  # fmt: skip

    def __init__(self, plan: Plan, floor: int, start: int, anchor: bytes, at: int, layout: Layout | None) -> None:
        first = 0 if start < _QUOTE_BYTES // 2 else start - _QUOTE_BYTES // 3
        self.floor, self.start, self.layout = floor, start, layout
        self.first_layout = None if floor else layout  # of the line's first record
        # Nothing before the message says who spoke or when, so it goes with the record before it.
        self.is_bare = bool(layout and not (layout.spans or layout.time or layout.starts_record))
        self.focus, self.quote = start + plan.focus - first, slice(first, first + _QUOTE_BYTES)
        self.anchor, self.anchor_span = anchor, slice(at, at + len(anchor))
        self.cut = cutter([(start + left, start + right) for left, right in plan.spans])
        self.build = builder(plan.rule, plan.names)
        self.is_repeat = repeat_test(plan.rule, layout) if layout and not floor else None


_lines: ShapeMemo[list[_Step]] = ShapeMemo()


class LineReader:
    """A line that `repeats` finds to be one gives no event."""

    def __init__(self, file: str, budget: Budget, reuse_shapes: bool = True, repeats: Repeats | None = None) -> None:
        self.repeats = repeats
        self.file, self.budget, self._reuse = file, budget, reuse_shapes
        self._messages = messages()
        self._host: str | None = None
        """That of the last line of NCCL's."""

    def recall(self, line: bytes, number: int) -> list[Record] | None:
        """The records of a line whose shape is known, or else None."""
        if not self._reuse or len(line) >= _LONGEST_MEMOISED:
            return None
        if (steps := _lines.known.get(line.translate(HEX))) is None:
            return None
        try:
            return self._follow(steps, line, number)
        except ValueError:
            return None

    def read(self, line: bytes, number: int) -> list[Record] | None:
        """None if the line looks as if it should parse, and does not."""
        if (records := self.recall(line, number)) is not None:
            return records
        shape = line.translate(HEX) if self._reuse and len(line) < _LONGEST_MEMOISED else None
        with contextlib.suppress(ValueError):
            if shape not in _lines.known:
                return self._work_out(line, number, shape)
        # A letter where the first line of this shape had a digit, or the other way round.
        return LineReader(self.file, self.budget, reuse_shapes=False)._work_out(line, number, None)

    def _follow(self, steps: list[_Step], line: bytes, number: int) -> list[Record]:
        records: list[Record] = []
        speaker = wrappers = NOBODY
        clock = None
        for step in steps:
            if line[step.anchor_span] != step.anchor:
                raise ValueError(step.anchor)
            values = step.cut(line)
            if step.is_repeat and self.repeats and step.is_repeat(self.repeats, line, values, number):
                return NOTHING_NEW
            if layout := step.first_layout:
                # Most lines hold one record, and this spares them a Lead.
                speaker, wrappers = layout.speakers[layout.cut(line)]
                if time := layout.time:
                    clock = read_clock(time[0], line[time[1]]) or None
                if speaker.device is not None:
                    self._host = speaker.host
            elif not step.is_bare:
                prefix, layout = line[step.floor : step.start], step.layout
                lead, own_clock = layout.read(prefix) if layout else read_lead(prefix, self.budget, not step.floor)
                if step.floor:
                    speaker = overlay(wrappers if lead.starts_record else speaker, lead.speaker)
                else:
                    speaker, wrappers = lead.speaker, lead.wrappers
                clock = own_clock or clock
            text, focus = line[step.quote].decode("utf-8", "replace"), step.focus
            if not text.isascii():
                focus = len(line[step.quote.start : step.quote.start + focus].decode(errors="replace"))
            records.append((step.build(Origin(self.file, number, text, clock, focus), speaker, values), step.start))
        return records

    def _work_out(self, line: bytes, number: int, shape: bytes | None) -> list[Record] | None:
        hits = self._messages.literals.matches(line)
        if len(hits) > 1 and self._host and (seams := _seams(line, self._host, hits[0][0] + 1, hits[-1][0])):
            return self._read_torn(line, number, seams)
        steps: list[_Step] = []
        floor, suspicious, reusable, refused = 0, False, True, self.budget.refused
        understood, skip_until = False, 0
        for at, anchor in hits:
            if at < max(floor, skip_until):
                continue
            reusable &= self._messages.ignores_digits[anchor]
            if not (match := self._messages.match(line, at, anchor, floor, self.budget, self._reuse)):
                suspicious |= bool(self._messages.families[anchor] & _MUST_PARSE)
                continue
            start, plan = match
            if plan.rule == "relevant":
                suspicious |= at == hits[-1][0] and read_lead(line[: start + plan.end], self.budget)[0].level != "I"
                continue
            if plan.rule in NO_EVENT:
                understood, skip_until = True, start + plan.end
                continue
            layout = layout_of(line[floor:start], self.budget, not floor) if start - floor <= LONG_LEAD else None
            steps.append(_Step(plan, floor, start, self._messages.anchors[anchor], at, layout))
            floor = start + plan.end
            reusable &= not (shape and shape[floor - 1 : floor + 1] == b"00")
        if suspicious and not steps and not understood:
            return None
        if len(steps) > 1:
            steps[0].is_repeat = None  # the later records need its prefixes
        records = self._follow(steps, line, number)
        if shape and reusable and refused == self.budget.refused and (steps or _lines.failed_again(shape)):
            _lines.remember(shape, steps)
        return records

    def _read_torn(self, line: bytes, number: int, seams: list[int]) -> list[Record]:
        """Split at a known host, because a pointer that is glued to one would swallow its start."""
        records: list[Record] = []
        host = self._host
        for start, end in itertools.pairwise([0, *seams, len(line)]):
            self._host = None
            records += [(event, start + at) for event, at in self.read(line[start:end], number) or ()]
        self._host = host
        return records


def _seams(line: bytes, host: str, start: int, end: int) -> list[int]:
    """Where further lines of NCCL's start. Other messages name the host too, but with no pid after it."""
    return [match.start() for match in re.compile(re.escape(host.encode()) + rb":\d").finditer(line, start, end)]
