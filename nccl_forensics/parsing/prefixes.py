"""Reading who spoke, and when, from the text before a message."""

import functools
from datetime import datetime
from typing import Any, NamedTuple

from ..events import NOBODY, Speaker, to_clock
from .shapes import DIGITS, Budget, cutter, searcher

_RECORD_HEADS = {"torch_rank", "cpp_head", "glog_head", "nccl_head"}
_LEADING_ONLY = {"srun", "node", "tee"}
_WRAPPERS = _LEADING_ONLY | {"tee_as_rank", "mpi", "actor", "pod", "syslog", "timestamp"}
_TIMES = {"date_time", "iso_time", "syslog_time"}
_TEXT_FIELDS = {"role", "host", "group", "group_desc"}
_MAX_CACHED = 20_000
_FAR, _NEAR = 160, 400


class Lead(NamedTuple):
    speaker: Speaker = NOBODY
    wrappers: Speaker = NOBODY
    """The part of `speaker` that holds for every record on the line."""
    starts_record: bool = False
    level: str | None = None
    end: int = 0
    """Where the prefixes that start the line end."""


_NO_LEAD = Lead()


class _Layout:
    """Where the identities and the time are in any prefix of one shape."""

    def __init__(self, text: bytes, at_line_start: bool) -> None:
        wrappers: dict[str, tuple[int, int]] = {}
        record: dict[str, tuple[int, int]] = {}
        self.time: tuple[str, slice] | None = None
        self.starts_record = self.tee_as_rank = False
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
            self.tee_as_rank |= found.rule == "tee_as_rank"
            for name, start, stop in found.fields:
                if name in _TIMES:
                    self.time = name, slice(start, stop)
                else:
                    (wrappers if found.rule in _WRAPPERS else record)["host" if name == "node" else name] = start, stop
            previous = found
        self.wrapper_names, self.names = tuple(wrappers), (*wrappers, *record)
        self.cut = cutter([*wrappers.values(), *record.values()])
        self.leads: dict[tuple[bytes, ...], Lead] = {}

    def lead(self, values: tuple[bytes, ...]) -> Lead:
        fields: dict[str, Any] = {"role": "rank"} if self.tee_as_rank else {}
        wrappers = NOBODY
        for count, (name, value) in enumerate(zip(self.names, values, strict=True), 1):
            fields[name] = value.decode(errors="replace") if name in _TEXT_FIELDS or name == "level" else int(value)
            if count == len(self.wrapper_names):
                wrappers = Speaker(**fields)
        level = fields.pop("level", None)
        if "group_desc" in fields and "group" not in fields:
            fields["group"] = str(fields.pop("group_id"))  # 2.4 prints the GUID where 2.3 prints the local id
        if len(self.leads) > _MAX_CACHED:
            self.leads.clear()
        lead = self.leads[values] = Lead(Speaker(**fields), wrappers, self.starts_record, level, self.end)
        return lead


_layouts: tuple[dict[bytes, _Layout], ...] = ({}, {})


def read_lead(text: bytes, budget: Budget, at_line_start: bool = True) -> tuple[Lead, int | None]:
    """The identities and the clock in `text`."""
    if not text:
        return _NO_LEAD, None
    if len(text) > _FAR + _NEAR:
        # A record glued to a long progress bar: the wrappers are at one end and the record's head at the other.
        far, _ = read_lead(text[:_FAR], budget, at_line_start)
        near, clock = read_lead(text[-_NEAR:], budget, at_line_start=False)
        return near._replace(speaker=overlay(far.wrappers, near.speaker), wrappers=far.wrappers, end=far.end), clock
    shape, layouts = text.translate(DIGITS), _layouts[at_line_start]
    layout = layouts.get(shape)
    if layout is None:
        if not budget.spend():
            return _NO_LEAD, None
        if len(layouts) > _MAX_CACHED:
            layouts.clear()
        layout = layouts[shape] = _Layout(text, at_line_start)
    values = layout.cut(text)
    lead = layout.leads.get(values) or layout.lead(values)
    return lead, read_clock(layout.time[0], text[layout.time[1]]) if layout.time else None


@functools.lru_cache(_MAX_CACHED)
def overlay(under: Speaker, over: Speaker) -> Speaker:
    return Speaker(*(old if new is None else new for old, new in zip(under, over, strict=True)))  # type: ignore[arg-type]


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
