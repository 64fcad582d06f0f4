"""Events and timelines as flat rows, for export and for DataFrames. docs/reference.md defines the columns."""

import csv
import functools
import json
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any

from ..events import Dump, Event, Frame, Record, Stack, from_clock
from ..events.text import shareable
from ..timeline import DEFAULT_GROUP, Attempt, Call, Process, site_of

Row = dict[str, Any]
EVENT_COLUMNS = {
    "file": "category", "line": "Int64", "time": "time", "event": "category", "kind": "category", "rank": "Int64",
    "local_rank": "Int64", "group_rank": "Int64", "group": "category", "host": "category", "pid": "Int64",
    "seq_num": "Int64", "op": "category", "numel": "Int64", "last_enqueued": "Int64", "last_completed": "Int64",
    "detail": "string", "text": "string",
}  # fmt: skip
TIMELINE_COLUMNS = {
    "group": "category", "rank": "Int64", "seq_num": "Int64", "op": "category", "state": "category", "numel": "Int64",
    "time": "time", "call_site": "string", "host": "category", "file": "category", "line": "Int64",
}  # fmt: skip
_FROM_SPEAKER = ("rank", "local_rank", "group_rank", "group", "host", "pid")
_RENAMED = {"numel_in": "numel", "count": "numel", "launcher": "kind"}
_FORMULA = re.compile(r"\s*[=+\-@]")


@functools.cache
def _layout(event: type[Event]) -> tuple[str, list[str]]:
    name = re.sub(r"(?<!^)(?=[A-Z])", "_", event.__name__).lower()
    return name, list(event.__struct_fields__[2:])


def event_rows(events: Iterable[Event]) -> Iterator[Row]:
    """Identities are as printed. A dump gives a row to an entry."""
    for event in events:
        name, fields = _layout(type(event))
        origin = event.origin
        row: Row = dict.fromkeys(EVENT_COLUMNS)
        row["file"], row["line"] = origin.place
        row |= {"time": origin.clock, "event": name}
        row |= {column: getattr(event.speaker, column) for column in _FROM_SPEAKER} | {"text": shareable(origin.text)}
        if isinstance(event, Dump):
            for entry in event.entries:
                detail: Row = {"shape": entry.shape, "dtype": entry.dtype, "pending": entry.pending}
                detail["call_site"] = _call_site(entry.frames)
                yield row | {"group": entry.group, "seq_num": entry.seq_num, "op": entry.op, "detail": detail}
            continue
        row["detail"] = detail = {}
        for field in fields:
            value, column = getattr(event, field), _RENAMED.get(field, field)
            if isinstance(event, Record) and field in ("passes", "caught"):
                detail[field] = [{**each._asdict(), "frames": _call_site(each.frames)} for each in value]
            elif isinstance(event, Stack | Record) and field == "frames":
                detail["frames"] = [shareable(f"{frame.file}:{frame.line} in {frame.function}") for frame in value]
            elif value is not None and column in EVENT_COLUMNS:
                row[column] = value
            elif value is not None:
                detail[field] = shareable(value) if isinstance(value, str) else value
        yield row


def _call_site(frames: tuple[Frame, ...]) -> str | None:
    own = site_of(frames).user_frames
    return shareable(f"{own[-1].file}:{own[-1].line}") if own else None


def write_events(events: Iterable[Event], format: str, output: IO[str]) -> int:
    """Returns the number of rows."""
    writer = csv.writer(output, lineterminator="\n")
    if format == "csv":
        writer.writerow(EVENT_COLUMNS)
    count = 0
    for count, row in enumerate(event_rows(events), 1):  # noqa: B007
        row["time"] = None if row["time"] is None else f"{from_clock(row['time']):%m-%d %H:%M:%S}"
        if format == "csv":
            row["detail"] = json.dumps(row["detail"]) if row["detail"] else None
            writer.writerow(map(spreadsheet_cell, row.values()))
        else:
            output.write(json.dumps(row) + "\n")
    return count


def spreadsheet_cell(value: object) -> object:
    """A spreadsheet runs text that starts like a formula."""
    if not isinstance(value, str):
        return value
    text = shareable(value)
    return "'" + text if _FORMULA.match(text) else text


def timeline_rows(attempt: Attempt) -> Iterator[Row]:
    for rank in range(attempt.world_size):
        process = attempt.ranks.get(rank) or Process(rank)
        rows = list(_process_rows(process))
        if not process.waits:
            rows.append({"group": DEFAULT_GROUP, "state": process.state.value})
        for row in rows:
            yield dict.fromkeys(TIMELINE_COLUMNS) | {"rank": rank, "host": process.host} | row


def _process_rows(process: Process) -> Iterator[Row]:
    listed = {(call.group, call.seq_num) for call in (*process.history, *process.waits)}
    stuck = {(call.group, call.seq_num) for call in process.waits}
    yield from (_call_row(call, "completed") for call in process.history if (call.group, call.seq_num) not in stuck)
    for group, counters in process.counters.items():
        if counters.completed and (group, counters.completed) not in listed:
            yield _counter_row(group, counters.completed, "completed", counters.event)
    for call in process.waits:
        yield _call_row(call, "stuck" if call.group is None or call is process.wait_in(call.group) else "enqueued")
    for group, counters in process.counters.items():
        if (counters.enqueued or 0) > (counters.completed or 0) and (group, counters.enqueued) not in listed:
            yield _counter_row(group, counters.enqueued, "enqueued", counters.event)


def _counter_row(group: str, seq_num: int | None, state: str, event: Event) -> Row:
    file, line = event.origin.place
    return {"group": group, "seq_num": seq_num, "state": state, "file": file, "line": line}


def _call_row(call: Call, state: str) -> Row:
    row = _counter_row(call.group or "", call.seq_num, state, call.event)
    time = call.began if state != "completed" else call.event.origin.clock
    return row | {
        "group": call.group,
        "op": call.op,
        "numel": call.numel,
        "time": time,
        "call_site": _call_site(call.frames),
    }
