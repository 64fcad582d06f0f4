"""Reading who spoke, and when, from the text before a message."""

import functools
from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple

from ..events import NOBODY, Speaker, to_clock
from .budget import Budget
from .shapes import DIGITS, ShapeMemo, cutter, searcher

_RECORD_HEADS = {"torch_rank", "cpp_head", "glog_head", "nccl_head"}
_LEADING_ONLY = {"srun", "node", "tee"}
_WRAPPERS = _LEADING_ONLY | {"tee_as_rank", "mpi", "actor", "pod", "syslog", "timestamp"}
_TIMES = {"date_time", "iso_time", "syslog_time"}
_TEXT_FIELDS = {"role", "host", "group", "group_desc"}
_MAX_CACHED = 256
_FAR, _NEAR = 160, 400
LONG_LEAD = _FAR + _NEAR


class Lead(NamedTuple):
    speaker: Speaker = NOBODY
    wrappers: Speaker = NOBODY
    """The part of `speaker` that holds for every record on the line."""
    starts_record: bool = False
    level: str | None = None
    end: int = 0
    """Where the prefixes that start the line end."""


_NO_LEAD = Lead()


class _Speakers(dict[tuple[bytes, ...], tuple[Speaker, Speaker]]):
    """From the text of some identities to the speaker and its wrappers. A process prints many lines in a row."""

    def __init__(self, wrappers: tuple[str, ...], record: tuple[str, ...], role: str | None) -> None:
        fields: list[tuple[int, int, Callable[[bytes], Any]]] = [
            (Speaker._fields.index(name), place, bytes.decode if name in _TEXT_FIELDS else int)
            for place, name in enumerate(wrappers + record)
        ]
        self._wrapper_fields, self._record_fields = fields[: len(wrappers)], fields[len(wrappers) :]
        self._blank = list(Speaker(role=role))

    def __missing__(self, values: tuple[bytes, ...]) -> tuple[Speaker, Speaker]:
        identities, wrappers = self._blank.copy(), NOBODY
        if self._wrapper_fields:
            for index, place, convert in self._wrapper_fields:
                identities[index] = convert(values[place])
            wrappers = _new(Speaker, identities)
        for index, place, convert in self._record_fields:
            identities[index] = convert(values[place])
        if len(self) > _MAX_CACHED:
            self.clear()
        speakers = self[values] = _new(Speaker, identities), wrappers
        return speakers


_shared_speakers = functools.lru_cache(256)(_Speakers)


class Layout:
    """Where the identities and the time are in any prefix of one shape."""

    def __init__(self, text: bytes, at_line_start: bool) -> None:
        wrappers: dict[str, tuple[int, int]] = {}
        record: dict[str, tuple[int, int]] = {}
        self.time: tuple[str, slice] | None = None
        self.starts_record = tee_as_rank = False
        self.end = 0
        previous = None
        for found in searcher("prefixes").search(text):
            leading = at_line_start and not text[self.end : found.start].strip(b" \t`")
            if found.rule in _LEADING_ONLY and not leading:
                continue
            if leading:
                self.end = found.end
            if found.rule in _RECORD_HEADS:
                self.starts_record = True
                # A record glued to a torn one must not inherit its identity.
                if not (previous and previous.rule == "torch_rank" and not text[previous.end : found.start].strip()):
                    record.clear()
            tee_as_rank |= found.rule == "tee_as_rank"
            for name, start, stop in found.fields:
                if name in _TIMES:
                    self.time = name, slice(start, stop)
                else:
                    (wrappers if found.rule in _WRAPPERS else record)["host" if name == "node" else name] = start, stop
            previous = found
        self.level = text[slice(*record.pop("level"))].decode() if "level" in record else None
        if "group_desc" in record and "group" not in record:
            record["group"] = record.pop("group_id")  # 2.4 prints the GUID where 2.3 prints the local id
        self.spans = wrappers | record
        self.cut = cutter([*wrappers.values(), *record.values()])
        self.speakers = _shared_speakers(tuple(wrappers), tuple(record), "rank" if tee_as_rank else None)

    def read(self, text: bytes) -> tuple[Lead, int | None]:
        """Raises ValueError if `text` only seems to have this layout."""
        lead = _new(Lead, (*self.speakers[self.cut(text)], self.starts_record, self.level, self.end))
        return lead, read_clock(self.time[0], text[self.time[1]]) if self.time else None


_new = tuple.__new__  # a NamedTuple's own constructor costs twice as much
_layouts: tuple[ShapeMemo[Layout], ...] = (ShapeMemo(), ShapeMemo())


def layout_of(text: bytes, budget: Budget, at_line_start: bool) -> Layout | None:
    shape, layouts = text.translate(DIGITS), _layouts[at_line_start]
    layout = layouts.known.get(shape)
    if layout is None and budget.spend():
        layouts.remember(shape, layout := Layout(text, at_line_start))
    return layout


def read_lead(text: bytes, budget: Budget, at_line_start: bool = True) -> tuple[Lead, int | None]:
    """The identities and the clock in `text`."""
    if len(text) > LONG_LEAD:
        # A record glued to a long progress bar: the wrappers are at one end and the record's head at the other.
        far, _ = read_lead(text[:_FAR], budget, at_line_start)
        near, clock = read_lead(text[-_NEAR:], budget, at_line_start=False)
        return near._replace(speaker=overlay(far.wrappers, near.speaker), wrappers=far.wrappers, end=far.end), clock
    layout = layout_of(text, budget, at_line_start)
    return layout.read(text) if layout else (_NO_LEAD, None)


def overlay(under: Speaker, over: Speaker) -> Speaker:
    if under is NOBODY:
        return over
    if over == NOBODY:
        return under
    return _new(Speaker, [old if new is None else new for old, new in zip(under, over, strict=True)])


@functools.lru_cache(4096)
def read_clock(kind: str, text: bytes) -> int | None:
    value = text.decode()
    if kind == "date_time":
        # The C++ form does not pad the month: "111" is 11 January, and "1101" is 1 November.
        value = value.zfill(13)
        value = f"2000-{value[:2]}-{value[2:]}"
    try:
        if kind == "syslog_time":
            return to_clock(datetime.strptime(f"2000 {value}", "%Y %b %d %H:%M:%S"))
        return to_clock(datetime.fromisoformat(value))
    except ValueError:
        return None
