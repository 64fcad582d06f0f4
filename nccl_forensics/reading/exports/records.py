"""Records, and the names that log services and logging libraries give to their fields."""

import contextlib
import functools
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

# In order of preference, as `plain_key` spells them.
TEXT_KEYS = ("log", "textpayload", "raw", "message", "msg", "content", "text", "line", "body", "event")
TIME_KEYS = ("timestamp", "realtimetimestamp", "time", "ts", "tsns", "date", "datetime", "asctime", "timegenerated")
SOURCE_KEYS = ("podname", "pod", "logstreamname", "logstream", "hostname", "host", "nodename", "instanceid")
TRACEBACK_KEYS = ("excinfo", "exception", "stacktrace", "pycallstack")
PROGRESS_KEYS = ("rank", "globalrank", "epoch", "step", "globalstep", "iteration", "iter", "batch")
_LISTS_OF_LINES = ("text", "traceback")
"""A notebook's outputs."""
_CLOCK = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d\S{0,16}")


class Record(Struct, gc=False):
    text: str
    line: int = 0
    """Where in the file it starts."""
    time: object = None
    source: str | None = None
    """The pod, host or stream that printed it."""
    lead: str = ""
    """What goes before the text's first line."""
    part_of: str | None = None
    """The output whose next record continues this one, if the text does not end its line."""
    spans: bool = False
    """Each line of the text has a line of the file."""
    is_plain: bool = False
    """Text that stood between the records."""


Reader = Callable[[Iterable[bytes]], Iterator[list[Record]]]
"""From a file's bytes, cut anywhere, to its records in the order in which they are stored."""


def plain(text: str, line: int) -> Record:
    return Record(text, line, spans=True, is_plain=True)


@functools.lru_cache(4096)
def plain_key(key: str) -> str:
    """Services write one name as `pod_name`, `podName`, `@pod-name` and `resource.labels.pod_name`."""
    return re.sub(r"[^a-z]", "", key.rpartition(".")[2].lower())


def record_from(fields: dict[str, Any]) -> Record | None:
    """`fields` have plain keys."""
    key = next((key for key in TEXT_KEYS if type(fields.get(key)) is str), None)
    if key is None:
        return None
    time = next(filter(None, map(fields.get, TIME_KEYS)), None)
    record = Record(fields[key], time=time, source=_source(fields), part_of="" if key == "log" else None)
    if record.text.startswith('{"') and (inner := _inner_record(record.text)):
        # A collector wraps what it is given, which may be docker's record or an application's.
        return replace(inner, time=time or inner.time, source=inner.source or record.source)
    if not fields.keys().isdisjoint(PROGRESS_KEYS):
        clock = [time] if type(time) is str and _CLOCK.fullmatch(time) else []
        progress = [f"{key}={fields[key]}" for key in PROGRESS_KEYS if str(fields.get(key)).isdigit()]
        record.lead = "".join(f"{each} " for each in clock + progress).replace("global", "global_")
    for traceback in filter(None, map(fields.get, TRACEBACK_KEYS)):
        if type(traceback) is str:
            record.text = record.text.removesuffix("\n") + "\n" + traceback
    return record


def _source(fields: dict[str, Any]) -> str | None:
    name = next(filter(None, map(fields.get, SOURCE_KEYS)), None)
    return name if type(name) is str else None


def _inner_record(text: str) -> Record | None:
    with contextlib.suppress(ValueError, RecursionError):
        return record_from(_flatten(json.loads(text))[0])
    return None


def records_in(value: Any, key: str = "") -> list[Record]:
    """Those in a JSON value, at any depth. `key` is the plain key that it stands under."""
    if type(value) is dict:
        return _in_object(value)
    if type(value) is str:
        return [Record(value)] if key in _LISTS_OF_LINES else []
    if type(value) is not list or not value:
        return []
    if key == "values" and len(value) > 1 and type(value[0]) is type(value[1]) is str and value[0].isdigit():
        return _in_object({"time": value[0], "line": value[1]})  # Loki
    if all(type(each) is dict and each.keys() == {"field", "value"} for each in value):
        return _in_object({str(each["field"]): each["value"] for each in value})  # CloudWatch Insights
    return [record for each in value for record in records_in(each, key)]


def _in_object(value: dict[str, Any]) -> list[Record]:
    fields, lists = _flatten(value)
    # An answer that lists records may have a message of its own, such as "ok".
    if listed := [record for key, each in lists for record in records_in(each, key)]:
        source = _source(fields)
        for record in listed:
            record.source = record.source or source
        return listed
    return [found] if (found := record_from(fields)) else []


def _flatten(value: dict[str, Any]) -> tuple[dict[str, Any], list[tuple[str, list[Any]]]]:
    """The fields of an object and of those inside it, of which the outermost win, and its lists."""
    fields: dict[str, Any] = {}
    lists = []
    objects = [value]
    for each in objects:
        for name, item in each.items():
            if type(item) is dict:
                objects.append(item)
                if name == "host" and "name" in item:
                    fields.setdefault("host", item["name"])  # Elastic
            elif type(item) is not list:
                fields.setdefault(plain_key(name), item)
            elif name == "MESSAGE" and all(type(byte) is int and 0 <= byte < 256 for byte in item):
                fields["message"] = bytes(item).decode(errors="replace")  # journald, if it holds a colour code
            else:
                lists.append((plain_key(name), item))
    return fields, lists
