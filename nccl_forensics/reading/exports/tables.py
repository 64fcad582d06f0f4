"""CSV and its relatives, as log services and spreadsheets write them."""

import csv
import functools
import io
import re
from collections.abc import Iterable, Iterator

from ..lines import whole_lines
from ..streams import plain_name, suffix_of
from .records import TEXT_KEYS, TIME_KEYS, Reader, Record, plain, plain_key, record_from

_HEADER_WITHIN_BYTES, _HEADER_WITHIN_LINES = 8192, 6
_LONGEST_CELL = 2**26
_BATCH = 2048
_COLUMN_NAME = re.compile(r" ?[\w@#.:/()\[\]{}-]{0,80}(?: [\w()/+:-]{1,20}){0,3} ?")


def reader_for(name: str, head: bytes) -> Reader | None:
    """A header names the text, and also the time unless the file's name says that it is a table."""
    is_named = suffix_of(plain_name(name)) in (".csv", ".tsv")
    lines = head[:_HEADER_WITHIN_BYTES].split(b"\n", _HEADER_WITHIN_LINES)[: _HEADER_WITHIN_LINES if is_named else 1]
    for above, line in enumerate(each.decode(errors="replace").strip("\r") for each in lines):
        delimiter = max(",;\t", key=line.count)
        if not (is_named or delimiter in line) or not line.replace("\t", "").isprintable():
            continue
        names = next(csv.reader([line], delimiter=delimiter), [])
        keys = list(map(plain_key, names))
        has_time = is_named or not set(TIME_KEYS).isdisjoint(keys)
        if has_time and not set(TEXT_KEYS).isdisjoint(keys) and all(map(_COLUMN_NAME.fullmatch, names)):
            return functools.partial(_read, keys=keys, delimiter=delimiter, header_line=above + 1)
    return None


def _read(chunks: Iterable[bytes], keys: list[str], delimiter: str, header_line: int) -> Iterator[list[Record]]:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    records = []
    for first, last, row in _rows(chunks, delimiter):
        if first > header_line and any(row):
            record = record_from({key: cell for key, cell in zip(keys, row, strict=False) if cell})
            record = record or plain(delimiter.join(row) if len(row) < len(keys) else "", first)
            record.line, record.spans = first, last > first
            records.append(record)
        if len(records) == _BATCH:
            yield records
            records = []
    yield records


def _rows(chunks: Iterable[bytes], delimiter: str) -> Iterator[tuple[int, int, list[str]]]:
    """Each with its first and last line."""
    texts = (chunk.replace(b"\0", b"").decode(errors="replace") for chunk in whole_lines(chunks))
    line = ""
    rows = csv.reader((line := each for text in texts for each in io.StringIO(text)), delimiter=delimiter)
    while True:
        first = rows.line_num + 1
        try:
            row = next(rows)
        except StopIteration:
            return
        except csv.Error:  # a progress bar's carriage return, in a cell without quotes
            row = line.rstrip("\r\n").split(delimiter)
        yield first, rows.line_num, row
