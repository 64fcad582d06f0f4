"""Ordinary output has no anchors, so only what lies shortly before a failure or the end of a file is read."""

import functools
import itertools
import operator
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any, get_args

from msgspec.structs import replace

from ..events import Activity, Event, Origin, Progress, Speaker
from ..reading import Block
from .bars import part_at_bars
from .budget import Budget
from .prefixes import read_lead
from .shapes import DIGITS, Found, searcher

LOOK_BACK_LINES = 300
_LOOK_BACK_BYTES = 2**17
_LINES_PER_KIND = 5000
"""For each kind of failure in a file, so that thousands of caught errors leave the final timeout its own."""
_LINE_BYTES = 400
_RATE_BYTES = 32
_PYTHON_BLOCK = re.compile(rb"[ \t]{0,80}(?:(?:def|if|for|while|with) [^\r]{1,200}|try):[ \t]*(?:#|$)")
_CPP_STACK = (b"Exception raised from", b"frame #")
_NOT_THE_PROGRAMS = re.compile(rb"frame #|\] NCCL INFO |Exception raised from")
_NOTHING_TO_READ = re.compile(rb"\s{0,64}(?:terminate called.{0,200}\s{0,64})?")
_FILL = re.compile(rb"((?:\xe2\x96\x88){10}|#{10}| {10})(?:\xe2\x96\x88|#| )+")
_FIRST_GROUP = operator.itemgetter(1)  # a template would be looked up for every line, with a fill or without
_ACTIVITIES: tuple[Activity, ...] = get_args(Activity)
_IN_SECONDS = {"elapsed": "elapsed_s", "remaining": "remaining_s", "time_of_day": "time_of_day_s"}
_COUNTERS = ("bar", "step", "epoch", "share")
"""The first of these that gives a step gives its total too."""


_Line = tuple[bytes, int, bool]
"""Its text and number, and whether a record was glued to it."""


class LookBack:
    def __init__(self, file: str) -> None:
        self._file = file
        self._pieces: deque[tuple[bytes | memoryview, int, bool]] = deque(maxlen=LOOK_BACK_LINES)
        self._lines_read: dict[object, int] = defaultdict(int)
        self._budget = Budget()
        self._drawn: set[tuple[Speaker, str]] = set()
        self.has_text = False
        self.code: list[tuple[int, str]] = []
        """The numbered lines of each stretch that seems to hold pasted Python, prose and all."""

    def keep(self, block: Block, start: int, end: int, next_index: int) -> bool:
        """Hold the end of block.data[start:end], if it is worth reading. The line after it has `next_index`."""
        data = block.data
        if end - start > _LOOK_BACK_BYTES:
            self._pieces.clear()
            start = data.rfind(b"\n", end - 2 * _LOOK_BACK_BYTES, end - _LOOK_BACK_BYTES) + 1 or start
            start = max(start, end - 2 * _LOOK_BACK_BYTES)
        if data.startswith(_CPP_STACK, start) and (last_frame := data.rfind(b"frame #", start, end)) >= 0:
            start = data.find(b"\n", last_frame, end) + 1 or end
        if _NOTHING_TO_READ.fullmatch(data, start, end):
            return False
        end -= data.endswith(b"\n", start, end)
        # The oldest piece is not copied, because the next block's will probably replace it unread.
        text = memoryview(data)[start:end] if not self._pieces else data[start:end]
        self._pieces.append((text, block.first_line + next_index - 1, False))
        self.has_text = True
        return True

    def keep_bar(self, text: bytes, number: int) -> None:
        """Hold a progress bar that a record was glued to."""
        self._pieces.append((text, number, True))
        self.has_text = True

    def before(self, failure: Event) -> list[Progress]:
        kind = type(failure), getattr(failure, "kind", None)
        if self._lines_read[kind] >= _LINES_PER_KIND:
            return []
        lines = self._take()
        self._lines_read[kind] += len(lines)
        return self._read(lines)

    def at_end(self) -> list[Progress]:
        events = self._read(lines := self._take())
        if events and events[-1].origin.line == lines[-1][1]:
            events[-1] = replace(events[-1], ends_file=True)
        return events

    def _take(self) -> list[_Line]:
        lines = list(itertools.islice(self._newest_first(), LOOK_BACK_LINES))
        self._pieces.clear()
        self.has_text = False
        return lines[::-1]

    def _read(self, lines: list[_Line]) -> list[Progress]:
        if any(_PYTHON_BLOCK.match(line) for line, _, _ in lines):
            self.code += [(number, line[:_LINE_BYTES].decode(errors="replace")) for line, number, _ in lines]
        return [event for line in lines for event in self._events_of(*line)]

    def _events_of(self, line: bytes, number: int, glued: bool) -> Iterator[Progress]:
        parts = part_at_bars(line, self._budget)
        for part in parts:
            event = self._progress(part, number, glued)
            is_followed = glued or part is not parts[-1]
            if event and not (is_followed and self._is_redrawn(event)):
                yield event

    def _is_redrawn(self, bar: Progress) -> bool:
        """A running bar is drawn again around other output. With the same time and rate, it shows no later work."""
        if not (bar.elapsed_s and 0 < (bar.step or 0) < (bar.total or 0)):
            return False
        was_drawn = (bar.speaker, bar.origin.text) in self._drawn
        self._drawn.add((bar.speaker, bar.origin.text))
        return was_drawn

    def _newest_first(self) -> Iterator[_Line]:
        for text, last_number, glued in reversed(self._pieces):
            for back, line in enumerate(reversed(bytes(text).split(b"\n"))):
                if line.strip() and not _NOT_THE_PROGRAMS.search(line):
                    yield line, last_number - back, glued

    def _progress(self, line: bytes, number: int, glued: bool) -> Progress | None:
        # A terminal shows only what follows the last carriage return.
        text = next((part for part in reversed(line.rsplit(b"\r", 4)) if part.strip()), b"")
        text = _FILL.sub(_FIRST_GROUP, text[: 8 * _LINE_BYTES])[:_LINE_BYTES]
        found = _telling_rules(text.lower().translate(DIGITS), glued)
        if not found:
            return None
        rules, fields = {each.rule for each in found}, _fields(text, found)
        lead, clock = read_lead(line[:100], self._budget)
        speaker = lead.wrappers if glued or "bar" in rules else lead.speaker
        if (rank := fields.pop("rank", None)) is not None and speaker.rank is None:
            speaker = speaker._replace(rank=rank)
        return Progress(
            Origin(self._file, number, text.decode(errors="replace").strip(), None if glued else clock),
            speaker,
            activity=_activity(rules),
            is_bar="bar" in rules,
            **fields,
        )


def _activity(rules: set[str]) -> Activity | None:
    if "peer_failed" in rules:
        return "evaluating" if "evaluation_failed" in rules else None
    return next((activity for activity in _ACTIVITIES if activity in rules), None)


@functools.lru_cache(20_000)
def _telling_rules(shape: bytes, glued: bool) -> tuple[Found, ...]:
    found = searcher("progress").search(shape)
    bar = next((each for each in found if each.rule == "bar"), None)
    if glued:
        found = [each for each in found if bar and (each.start <= bar.start or _is_its_rate(each, bar))]
    if not bar and _is_prose(shape, found):
        return ()
    return (
        tuple(found)
        if {each.rule for each in found} - {"rank", "process", "child", "prose", "peer_failed", "logged_at"}
        else ()
    )


def _is_its_rate(found: Found, bar: Found) -> bool:
    return found.rule == "preparing" and found.start < bar.end + _RATE_BYTES


def _is_prose(shape: bytes, found: list[Found]) -> bool:
    """What follows the colon of a logged error is the error's message, which may well be a sentence."""
    prose = next((each for each in found if each.rule == "prose"), None)
    if prose is None:
        return False
    return not any(
        each.rule in ("evaluation_failed", "skipped") and b":" in shape[each.end : prose.start] for each in found
    )


def _fields(text: bytes, found: tuple[Found, ...]) -> dict[str, Any]:
    spans: dict[str, bytes] = {}
    for each in sorted(found, key=lambda each: _COUNTERS.index(each.rule) if each.rule in _COUNTERS else 0):
        taken = ("step", "total") if "step" in spans else ()
        spans = {name: text[start:stop] for name, start, stop in each.fields if name not in taken} | spans
    fields = {_IN_SECONDS.get(name, name): _number(value) for name, value in spans.items()}
    if child := fields.pop("child", None):
        fields["process"] = child - 1
    return fields


def _number(text: bytes) -> int:
    """A count, or a time such as 1:07 in seconds."""
    return functools.reduce(lambda total, part: total * 60 + int(part), text.split(b":"), 0)
