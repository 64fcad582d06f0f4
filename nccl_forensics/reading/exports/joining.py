"""From records in order to lines: parts are joined, and the sources of a mixed export become prefixes."""

import functools
import re
from array import array
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from ..limits import LONGEST_LINE
from ..lines import Lines, count_newlines
from .records import Record

_LIKE_A_NODE = re.compile(r"(?=[a-z.-]{0,63}\d)[a-z0-9][\w.-]+")


class Joiner:
    def __init__(self, sample: list[Record]) -> None:
        sources = {record.source for record in sample} - {None}
        self._unlabelled = {None, *sources} if len(sources) == 1 else {None}
        # Other writers use docker's key and drop every newline. None of their records is a part.
        self._has_parts = any(record.part_of or _ends_its_parts(record) for record in sample)
        self._begun: dict[tuple[str | None, str | None], Record] = {}

    def join(self, batches: Iterable[list[Record] | Lines]) -> Iterator[Lines]:
        for batch in batches:
            if isinstance(batch, Lines):
                yield self._continued(batch) if self._begun else batch
            elif records := list(self._whole(batch)):
                yield self._lines(records)
        if self._begun:
            yield self._lines(list(self._begun.values()))

    def _continued(self, lines: Lines) -> Lines:
        begun = self._lines([self._begun.popitem()[1]])
        return Lines(begun.data[:-1] + lines.data, [*begun.numbers, *lines.numbers[1:]])

    def _whole(self, batch: list[Record]) -> Iterator[Record]:
        for record in batch:
            if record.part_of is None or not self._has_parts:
                yield record
                continue
            output = record.source, record.part_of
            if begun := self._begun.pop(output, None):
                record = replace(begun, text=begun.text + record.text)
            if record.text.endswith("\n") or len(record.text) > LONGEST_LINE:
                yield record
            else:
                self._begun[output] = record

    def _lines(self, records: list[Record]) -> Lines:
        texts, numbers = [], array("Q")
        for record in records:
            text = record.lead + record.text
            text = text if text.endswith("\n") else text + "\n"
            if record.source not in self._unlabelled:
                label = _label(record.source)
                text = label + text[:-1].replace("\n", "\n" + label) + "\n"
            data = text.encode(errors="replace")
            count = count_newlines(data)
            own = range(record.line, record.line + count)
            if record.spans and len(records) == 1:
                return Lines(data, own)
            texts.append(data)
            numbers.extend(own if record.spans else [record.line] * count)
        return Lines(b"".join(texts), numbers)


def _ends_its_parts(record: Record) -> bool:
    return record.part_of is not None and record.text.endswith("\n")


@functools.lru_cache(4096)
def _label(source: str) -> str:
    """As pdsh would put it, or else kubectl, whose form allows any name."""
    name = re.sub(r"[^\w.-]+", "-", source, flags=re.ASCII)[-63:].strip("-._") or "unnamed"
    return f"{name}: " if _LIKE_A_NODE.fullmatch(name) else f"[pod/{name}/log] "
