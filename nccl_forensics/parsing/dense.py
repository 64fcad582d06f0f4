"""Counting COLL lines without making an event of each."""

import io
from collections import defaultdict
from collections.abc import Callable

from msgspec.structs import replace

from ..events import NcclCall
from .lines import LineReader, Record
from .shapes import HEX, cutter

TAIL = 12
_SAMPLE_BYTES = 16_384
_MAX_SHAPES = 20_000
_POINT_TO_POINT = ("Send", "Recv")

_Key = Callable[[bytes], tuple[bytes, ...]]


class DenseCalls:
    """Blanks all but each communicator's last calls in a block, and says how many the oldest survivor stands for."""

    def __init__(self, reader: LineReader) -> None:
        self._reader = reader
        self._keys: dict[bytes, _Key | None] = {}

    def thin(self, data: bytes) -> tuple[bytes, dict[int, int]]:
        if data.count(b": opCount", 0, _SAMPLE_BYTES) < 2 * TAIL:
            return data, {}
        lines = io.BytesIO(data).readlines()  # faster than `split`
        known = self._keys.get
        indexes: dict[tuple[bytes, ...], list[int]] = defaultdict(list)
        for index, line in enumerate(lines):
            if key := known(line.translate(HEX)) or self._learn(line):
                indexes[key(line)].append(index)
        omitted = {}
        for each in indexes.values():
            if len(each) > TAIL and self._whole_call(lines[each[-TAIL]]):
                omitted[each[-TAIL]] = len(each) - TAIL
                for index in each[:-TAIL]:
                    lines[index] = b"\n"
        return b"".join(lines), omitted

    def _whole_call(self, line: bytes) -> NcclCall | None:
        records = self._reader.read(line.removesuffix(b"\n"), 0) if b": opCount" in line else None
        call = records[0][0] if records and len(records) == 1 else None
        return call if isinstance(call, NcclCall) and call.nranks else None

    def _learn(self, line: bytes) -> _Key | None:
        """Where the process and the communicator stand in lines of this shape."""
        if b": opCount" not in line or (shape := line.translate(HEX)) in self._keys:
            return None
        key = None
        if (call := self._whole_call(line)) and call.speaker.pid is not None:
            process, comm = f"{call.speaker.host}:{call.speaker.pid}:".encode(), f"comm {call.comm}".encode()
            spans = [(at, at + len(text)) for text in (process, comm) if (at := line.find(text)) >= 0]
            # Sends and receives are counted apart from collectives, so their key is one field longer.
            key = cutter(spans + [(0, 0)] * (call.op in _POINT_TO_POINT)) if len(spans) == 2 else None
        if len(self._keys) > _MAX_SHAPES:
            self._keys.clear()
        self._keys[shape] = key
        return key

    @staticmethod
    def standing_for(record: Record, omitted: int) -> Record:
        call, start = record
        assert isinstance(call, NcclCall)
        return replace(call, stands_for=omitted + 1), start
