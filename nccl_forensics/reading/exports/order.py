"""Putting records in the order in which they were printed."""

import contextlib
import enum
import itertools
import marshal
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone

import msgspec
from msgspec.structs import astuple

from .records import Record

_BATCH = 2048


class Order(enum.Enum):
    PRINTED = enum.auto()
    NEWEST_FIRST = enum.auto()
    SHUFFLED = enum.auto()


def order_of(sample: list[Record]) -> Order:
    """Clocks that now and then step back, as those of two outputs do, are no reason to move anything."""
    latest: dict[str | None, float] = {}
    later = earlier = 0
    for record in sample:
        if (now := _moment(record.time)) is not None:
            before, latest[record.source] = latest.get(record.source, now), now
            later, earlier = later + (now > before), earlier + (now < before)
    if earlier > later:
        return Order.NEWEST_FIRST
    return Order.SHUFFLED if earlier > max(3, later // 2) else Order.PRINTED


def in_time_order(batches: Iterable[list[Record]], order: Order) -> Iterator[list[Record]]:
    """Records of one instant are taken to run the way the others do. SQLite sorts on disk what outgrows its cache."""
    import sqlite3

    with contextlib.closing(sqlite3.connect("")) as store:
        store.execute("CREATE TABLE records (moment REAL, record BLOB)")
        store.executemany("INSERT INTO records VALUES (?, ?)", _rows(itertools.chain.from_iterable(batches)))
        direction = "DESC" if order is Order.NEWEST_FIRST else "ASC"
        rows = store.execute(f"SELECT record FROM records ORDER BY moment, rowid {direction}")
        while batch := rows.fetchmany(_BATCH):
            yield [Record(*marshal.loads(fields)) for (fields,) in batch]


def _rows(records: Iterable[Record]) -> Iterator[tuple[float, bytes]]:
    """A record without a time stays with the one before it."""
    moment = 0.0
    for record in records:
        moment = _moment(record.time) or moment
        yield moment, marshal.dumps(astuple(record))


def _moment(time: object) -> float | None:
    """Only for comparing with the other times of the same file, so the unit of a number does not matter."""
    with contextlib.suppress(ValueError, OverflowError):
        if isinstance(time, int | float) or (isinstance(time, str) and time.replace(".", "", 1).isdigit()):
            return float(time)
        if isinstance(time, str):
            moment = _parse(time)
            return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()
    return None


def _parse(time: str) -> datetime:
    try:
        return msgspec.convert(time.replace(",", ".").replace(" ", "T", 1), datetime)
    except msgspec.ValidationError:
        # As a spreadsheet or a web page shows it.
        from dateutil import parser

        return parser.parse(time[:64].replace("@", ""), ignoretz=True)
