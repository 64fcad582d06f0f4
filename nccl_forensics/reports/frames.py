"""The DataFrames. Importing pandas takes longer than most analyses, so only this module does."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import pandas as pd

from ..diagnosis.verdict.fleet import Fleet
from ..events import Event, from_clock
from .rows import Row
from .triage import COLUMNS, as_dict

_DATED = re.compile(r"(?<!\d)(20\d\d)-[01]\d-[0-3]\d[T _]\d\d:")
_LARGEST = 2**63 - 1


def to_frame(rows: Iterable[Row], columns: dict[str, str], year: int | None) -> pd.DataFrame:
    table = list(rows)
    return pd.DataFrame({name: _column([row[name] for row in table], kind, year) for name, kind in columns.items()})


def year_of(events: Iterable[Event]) -> int | None:
    """c10d prints no year, so any other line's will do."""
    return next((int(match[1]) for event in events if (match := _DATED.search(event.origin.text))), None)


def _column(values: list[Any], kind: str, year: int | None) -> "pd.Series[Any]":
    if kind == "time":
        moments = {clock: _moment(clock, year) for clock in set(values) - {None}}
        return pd.Series([moments.get(clock) for clock in values], dtype="datetime64[s]")
    if kind == "Int64":
        values = [value if value is None or abs(value) <= _LARGEST else None for value in values]
    return pd.Series(values, dtype=kind)


def _moment(clock: int, year: int | None) -> datetime | None:
    moment, now = from_clock(clock), datetime.now()
    if year is None:
        year = now.year - ((moment.month, moment.day) > (now.month, now.day + 1))
    try:
        return moment.replace(year=year)
    except ValueError:  # 29 February
        return None


def triage_frame(fleet: Fleet) -> pd.DataFrame:
    table = as_dict(fleet)
    frame = pd.DataFrame(table["jobs"], columns=COLUMNS)
    frame = frame.astype(
        dict.fromkeys(("outcome", "cause", "confidence", "scope", "action"), "category")
        | {"attempt": "Int64", "files": "object"}
    )
    frame.attrs.update(failures=table["failures"], hosts=table["hosts"])
    return frame
