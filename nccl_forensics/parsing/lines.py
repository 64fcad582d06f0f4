"""One line to its events. A line can hold several records, each with its own prefixes."""

import contextlib
import itertools
import re
from dataclasses import dataclass, field

from ..events import NOBODY, Echo, Event, Origin
from .budget import Budget
from .mapping import NO_EVENT, TORN, builder
from .prefixes import LONG_LEAD, Layout, layout_of, overlay, read_clock, read_lead
from .repeats import Repeats, repeat_test
from .shapes import HEX, Plan, ShapeMemo, cutter, messages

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
        "anchor", "anchor_span", "build", "cut", "end", "first_layout", "floor", "focus", "is_bare", "is_repeat",
        "layout", "quote", "rule", "start",
    )  # fmt: skip

    def __init__(self, plan: Plan, floor: int, start: int, anchor: bytes, at: int, layout: Layout | None) -> None:
        first = 0 if start < _QUOTE_BYTES // 2 else start - _QUOTE_BYTES // 3
        self.floor, self.start, self.layout = floor, start, layout
        self.rule, self.end = plan.rule, start + plan.end
        self.first_layout = None if floor else layout  # of the line's first record
        # Nothing before the message says who spoke or when, so it goes with the record before it.
        self.is_bare = bool(layout and not (layout.spans or layout.time or layout.starts_record))
        self.focus, self.quote = start + plan.focus - first, slice(first, first + _QUOTE_BYTES)
        self.anchor, self.anchor_span = anchor, slice(at, at + len(anchor))
        self.cut = cutter([(start + left, start + right) for left, right in plan.spans])
        self.build = builder(plan.rule, plan.names)
        self.is_repeat = repeat_test(plan.rule, layout) if layout and not floor else None


@dataclass
class _Survey:
    """What the anchors of one line lead to."""

    steps: list[_Step] = field(default_factory=list)
    remnant: _Step | None = None
    """The first words of a failure that belong to no message."""
    suspicious: bool = False
    understood: bool = False
    reusable: bool = True

    @property
    def is_broken(self) -> bool:
        if self.steps:
            return any(step.rule in TORN for step in self.steps) or self._lost_its_subject
        return not self.understood and (self.suspicious or self.remnant is not None)

    @property
    def _lost_its_subject(self) -> bool:
        """The line says that something was raised, and what follows is a failed collective that does not parse."""
        return self.remnant is not None and all(step.rule == "bare_exception" for step in self.steps)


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
            return self._read_at_seams(line, number, seams)
        refused = self.budget.refused
        survey = self._survey(line, hits)
        if survey.is_broken:
            return None
        steps = survey.steps
        if len(steps) > 1:
            steps[0].is_repeat = None  # the later records need its prefixes
        records = self._follow(steps, line, number)
        if shape and survey.reusable and refused == self.budget.refused and (steps or _lines.failed_again(shape)):
            _lines.remember(shape, steps)
        return records

    def read_joined(self, joined: bytes, number: int, first_line_end: int) -> tuple[list[Record], int] | None:
        """The records that start in the first of some joined lines, and where they end, if they are now whole."""
        survey = self._survey(joined, self._messages.literals.matches(joined), reuse=False)
        steps = [step for step in survey.steps if step.start < first_line_end]
        if not steps or steps[-1].end <= first_line_end or any(step.rule in TORN for step in steps):
            return None
        return self._follow(steps, joined, number), steps[-1].end

    def read_remains(self, line: bytes, number: int) -> list[Record]:
        """What survives in a line that `read` rejects, and a mark if that looks like a failed collective."""
        survey = self._survey(line, self._messages.literals.matches(line), reuse=False)
        records = self._follow(survey.steps, line, number)
        torn = [record for record, step in zip(records, survey.steps, strict=True) if step.rule in TORN]
        if torn:
            return records + [(Echo(event.origin, event.speaker, "unread"), start) for event, start in torn]
        return records + (self._follow([survey.remnant], line, number) if survey.remnant else [])

    def _survey(self, line: bytes, hits: list[tuple[int, int]], reuse: bool = True) -> _Survey:
        survey, floor, skip_until = _Survey(), 0, 0
        for at, anchor in hits:
            if at < max(floor, skip_until):
                continue
            self.budget.account = anchor
            survey.reusable &= self._messages.ignores_digits[anchor]
            if not (match := self._messages.match(line, at, anchor, floor, self.budget, reuse and self._reuse)):
                survey.suspicious |= bool(self._messages.families[anchor] & _MUST_PARSE)
                continue
            start, plan = match
            if plan.rule == "relevant":
                survey.suspicious |= at == hits[-1][0] and self._level(line[: start + plan.end]) != "I"
            elif plan.rule in NO_EVENT:
                survey.understood, skip_until = True, start + plan.end
            elif plan.rule == "unread":
                if not survey.remnant and self._level(line[:start]) != "I":
                    survey.remnant = self._step(line, plan, 0, start, anchor, at)
            else:
                survey.steps.append(self._step(line, plan, floor, start, anchor, at))
                floor = start + plan.end
                survey.reusable &= line[floor - 1 : floor + 1].translate(HEX) != b"00"
        return survey

    def _level(self, lead: bytes) -> str | None:
        return read_lead(lead, self.budget)[0].level

    def _step(self, line: bytes, plan: Plan, floor: int, start: int, anchor: int, at: int) -> _Step:
        layout = layout_of(line[floor:start], self.budget, not floor) if start - floor <= LONG_LEAD else None
        return _Step(plan, floor, start, self._messages.anchors[anchor], at, layout)

    def _read_at_seams(self, line: bytes, number: int, seams: list[int]) -> list[Record]:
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
