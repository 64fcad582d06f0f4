"""One small, picklable digest per file: the seam between reading files and reasoning about them."""

import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from ..events import Echo, Event, EventList, Fault, Issued, Kill, NcclCall, Notice, Progress, Stack
from ..reading import Block, Input, InputError, Places, Skipped, Source, open_input, read_blocks, reason_for
from .dense import TAIL
from .documents import read_document
from .scanner import Scanner

_REPEATS_KEPT = 400
_CAN_REPEAT = {Fault, Echo, Notice, Stack, Kill, Progress, NcclCall, Issued}


@dataclass
class Digest:
    file: str
    events: EventList = field(default_factory=EventList)
    """In file order."""
    omitted: int = 0
    """Events that were counted and not kept."""
    size: int = 0
    not_understood: int = 0
    not_understood_lines: list[tuple[str, int]] = field(default_factory=list)
    unparsed: int = 0
    """Messages that were passed over, because too many of their kind had a shape of their own."""
    has_gaps: bool = False
    """Runs of NUL bytes show that processes overwrote one another."""
    code: list[tuple[int, str]] = field(default_factory=list)
    """Numbered lines among which there seems to be pasted Python."""
    ends_mid_line: bool = False
    cut_short: str | None = None
    """Why part of the file was not read."""
    skipped: str | None = None
    """Why none of it was."""
    modified: float | None = None
    """When the file was last written, in seconds since 1970."""

    @property
    def why_incomplete(self) -> str | None:
        passed_over = f"too many different lines; {self.unparsed:,} messages were not parsed"
        return self.cut_short or (passed_over if self.unparsed else None)


def digest_input(item: Input) -> list[Digest]:
    digests = []
    for digest, events in _read(item, everything=False):
        kept = list(itertools.islice(events, _REPEATS_KEPT))
        # Most of a large job's files have fewer events in all than are kept of one kind.
        if len(kept) == _REPEATS_KEPT or not {NcclCall, Issued}.isdisjoint(map(type, kept)):
            keeper = _Keeper()
            for event in itertools.chain(kept, events):
                keeper.add(event)
            kept = keeper.kept()
            digest.omitted += keeper.omitted
        digest.events = EventList(sorted(kept, key=lambda event: event.origin.line or 0))
        digests.append(digest)
    return digests


def stream_events(item: Input, digests: list[Digest]) -> Iterator[Event]:
    """Every event, none held back. Each file's digest, without events, is added to `digests`."""
    for digest, events in _read(item, everything=True):
        digests.append(digest)
        yield from events


def _read(item: Input, everything: bool) -> Iterator[tuple[Digest, Iterator[Event]]]:
    sources, has_read = open_input(item), False
    while True:
        try:
            source = next(sources, None)
        except InputError:
            raise
        except Exception as error:  # each archive and compression library has errors of its own
            reason = reason_for(error)
            yield Digest(item.name, cut_short=reason) if has_read else Digest(item.name, skipped=reason), iter(())
            return
        if source is None:
            return
        if isinstance(source, Skipped):
            yield Digest(source.file, skipped=source.reason), iter(())
        else:
            digest, has_read = Digest(source.name, modified=source.modified), True
            yield digest, _events(source, digest, everything)


def _events(source: Source, digest: Digest, everything: bool) -> Iterator[Event]:
    scanner = Scanner(source.name, everything)
    places = Places()
    blocks = _guarded(source, digest, places)
    first = next(blocks, None)
    if first is None:
        digest.skipped, digest.cut_short = digest.cut_short, None
    elif first.kind == "binary":
        digest.skipped = "binary, or text that is not UTF-8"
    elif first.kind != "text":
        try:
            yield from read_document(source.name, first, everything)
        except Exception as error:  # a damaged document can be wrong in any field
            digest.skipped = f"not a readable dump: {reason_for(error)}"
    else:
        for events in scanner.scan(itertools.chain([first], blocks)):
            yield from (_placed(event, places) for event in events) if places.moved else events
        digest.not_understood = scanner.not_understood
        digest.not_understood_lines = [places.find(n) or (source.name, n) for n in scanner.not_understood_lines]
        digest.code = [((places.find(n) or (source.name, n))[1], text) for n, text in scanner.look_back.code]
        digest.has_gaps, digest.omitted = scanner.has_gaps, scanner.repeats.count + scanner.noise.count
        digest.unparsed = scanner.budget.refused


def _placed(event: Event, places: Places) -> Event:
    return replace(event, origin=replace(event.origin, stored_at=places.find(event.origin.line or 0)))


def _guarded(source: Source, digest: Digest, places: Places) -> Iterator[Block]:
    try:
        for block in read_blocks(source):
            places.add(block)
            digest.size += len(block.data)
            digest.ends_mid_line = block.data[-1:] not in (b"", b"\n")
            yield block
    except InputError:
        raise
    except Exception as error:  # as above; what was read until then still counts
        digest.cut_short = reason_for(error)


class _Keeper:
    """Keeps every event but those that can repeat without end. Of those it keeps the first and the last."""

    def __init__(self) -> None:
        self._events: list[Event] = []
        self._seen: dict[object, int] = {}
        self._tails: dict[object, deque[Event]] = defaultdict(deque)
        self._dropped_calls: Counter[object] = Counter()
        self.omitted = 0

    def add(self, event: Event) -> None:
        key: object
        if type(event) not in _CAN_REPEAT:
            self._events.append(event)
        elif type(event) is NcclCall:
            key = event.speaker.host, event.speaker.pid, event.comm, event.op in ("Send", "Recv")
            self.omitted += event.stands_for - 1
            self._add_to_tail(key, event, TAIL)
        elif type(event) is Issued:
            self._add_to_tail((Issued, event.speaker), event, _REPEATS_KEPT // 8)
        else:
            key = getattr(event, "kind", None), event.speaker, getattr(event, "group_rank", None)
            seen = self._seen[key] = self._seen.get(key, 0) + 1
            if seen <= _REPEATS_KEPT:
                self._events.append(event)
            else:
                self._add_to_tail(key, event, _REPEATS_KEPT)

    def _add_to_tail(self, key: object, event: Event, length: int) -> None:
        tail = self._tails[key]
        tail.append(event)
        if len(tail) > length:
            self.omitted += 1
            dropped = tail.popleft()
            if isinstance(dropped, NcclCall):
                self._dropped_calls[key] += dropped.stands_for

    def kept(self) -> list[Event]:
        while self._dropped_calls:
            key, dropped = self._dropped_calls.popitem()
            if isinstance(oldest := self._tails[key][0], NcclCall):
                self._tails[key][0] = replace(oldest, stands_for=oldest.stands_for + dropped)
        return [*self._events, *itertools.chain.from_iterable(self._tails.values())]
