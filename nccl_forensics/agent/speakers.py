"""One rank's last lines, out of files that many ranks and several runs may share."""

import sys
from collections import deque
from collections.abc import Iterator

from ..diagnosis import Diagnosis
from ..events import Event, Origin
from ..parsing.budget import Budget
from ..parsing.prefixes import read_lead
from ..parsing.shapes import DIGITS, searcher
from ..reading import Block, Input, InputError, Source
from ..timeline import Layout, Process
from ..timeline.identity import Identities
from ..timeline.runs import Segment, split_attempts
from .excerpts import MAX_LINES, Line, joined, lines_of, sources_of, text_blocks

_MAX_FILES = 4
_SEARCHED_BYTES = 64 * 2**20
_PARSES = 20_000
_LEAD_BYTES = 160
_LAUNCHERS_SUMMARY = b" (local_rank: "
"""torchrun's line about a rank, which would pass for that rank's last."""


def last_lines(
    inputs: list[Input], diagnosis: Diagnosis, layout: Layout, rank: int, count: int, notes: list[str]
) -> list[Line]:
    """Up to `count` from each file that the rank wrote to, in the attempt that is reported."""
    attempt = diagnosis.attempt
    if attempt.world_size_known and rank >= attempt.world_size:
        raise InputError(f"there is no rank {rank}: the job had {attempt.world_size:,}, counted from 0")
    numbers = next(job.attempts for job in diagnosis.jobs if attempt.number in job.attempts)
    segments = split_attempts(attempt.job.files)[numbers.index(attempt.number)]
    search = _Search(Identities(segments, layout), rank, attempt.ranks.get(rank))
    spans = search.spans(segments)
    tails = [
        tail
        for source in _opened(inputs, set(spans), notes)
        if (tail := search.tail(source, spans[source.name], count, notes))
    ]
    if len(tails) > _MAX_FILES:
        notes.append(f"the rank has lines in {len(tails):,} files, of which {_MAX_FILES} are given")
    tails = tails[:_MAX_FILES]
    if sum(map(len, tails)) > MAX_LINES:
        notes.append(f"each file's lines were cut to its last {MAX_LINES // len(tails)}")
        tails = [tail[-(MAX_LINES // len(tails)) :] for tail in tails]
    if search.budget.refused:
        notes.append("the lines are of too many kinds, and some were passed over")
    if not tails:
        notes.append(f"no line of text can be told to be rank {rank}'s")
    elif search.met_unsigned:
        notes.append("lines that show no rank are left out; ask with `file` and `line` to see all lines around one")
    return [line for tail in tails for line in tail]


def _opened(inputs: list[Input], files: set[str], notes: list[str]) -> Iterator[Source]:
    holders = {file[:end] for file in files for end, character in enumerate(file + "/") if character == "/"}
    for item in inputs:
        if item.name in holders:
            yield from (source for source in sources_of(item, notes) if source.name in files)


def _span(segments: list[Segment]) -> range:
    """The lines of a file between those of the runs before and after."""
    own = [event.origin.line for segment in segments for event in segment.events if event.origin.line]
    first, last = min(own, default=0), max(own, default=sys.maxsize)
    every = [event.origin.line for event in segments[0].digest.events if event.origin.line]
    before = max((line for line in every if line < first), default=0)
    return range(before + 1, min((line for line in every if line > last), default=sys.maxsize))


def _places(process: Process | None) -> set[tuple[str, int | None]]:
    """Lines that the timeline gave to the process, though they may not name it."""
    if process is None:
        return set()
    events = [*(call.event for call in process.waits), *process.faults, *process.echoes, *process.caught, process.error]
    return {(event.origin.file, event.origin.line) for event in events if event}


class _Search:
    def __init__(self, identities: Identities, rank: int, process: Process | None) -> None:
        self._identities, self._rank, self._places = identities, rank, _places(process)
        self._rank_fields: dict[bytes, slice | None] = {}
        self.budget = Budget(_PARSES)
        self.met_unsigned = False

    def spans(self, segments: list[Segment]) -> dict[str, range]:
        """Where to look: the files in which the rank is known to speak, or else all that are no other rank's."""
        owners = self._identities.ties.file_ranks
        by_file: dict[str, list[Segment]] = {}
        for segment in segments:
            if owners.get(segment.digest.file, self._rank) == self._rank:
                by_file.setdefault(segment.digest.file, []).append(segment)
        known = [file for file, each in by_file.items() if file in owners or any(map(self._speaks_in, each))]
        return {file: _span(by_file[file]) for file in known or by_file}

    def _speaks_in(self, segment: Segment) -> bool:
        """A dump does not count, because it has no lines."""
        return any(event.origin.line and self._is_its_event(event) for event in segment.events)

    def _is_its_event(self, event: Event) -> bool:
        origin = event.origin
        return (origin.file, origin.line) in self._places or self._identities.of_speaker(event) == self._rank

    def tail(self, source: Source, span: range, count: int, notes: list[str]) -> list[Line]:
        # A compressed file can be read only forwards, so its end is held and then searched backwards.
        held: deque[Block] = deque()
        size, is_whole = 0, True
        for block in text_blocks(source, notes):
            if block.first_line >= span.stop:
                break
            held.append(block)
            size += len(block.data)
            while size > _SEARCHED_BYTES and len(held) > 1:
                size, is_whole = size - len(held.popleft().data), False
        found: list[Line] = []
        positions: set[int] = set()
        for line in (line for block in reversed(held) for line in reversed(lines_of(block, source.name))):
            if line.position < span.start or (len(positions) == count and line.position not in positions):
                break
            if line.position in span and line.data.strip() and self._is_its_line(source.name, line):
                found.append(line)
                positions.add(line.position)
        else:
            notes += [] if is_whole else [f"only the last {_SEARCHED_BYTES >> 20} MB of {source.name} were searched"]
        return list(joined(reversed(found)))

    def _is_its_line(self, file: str, line: Line) -> bool:
        if (file, line.position) in self._places or file in self._identities.ties.file_ranks:
            return True
        start = line.data[:_LEAD_BYTES]
        # Each new shape costs a parse, and a first tag such as "[rank5]:" has far fewer shapes than a whole line.
        tag, end, _ = start.partition(b"]:")
        rank = self._prefixed_rank(file, tag + end) if end else None
        if rank is None:
            rank = self._prefixed_rank(file, start)
        if rank is None and _LAUNCHERS_SUMMARY not in start:
            rank = self._named_rank(start)
        self.met_unsigned |= rank is None
        return rank == self._rank

    def _prefixed_rank(self, file: str, text: bytes) -> int | None:
        try:
            speaker = read_lead(text, self.budget)[0].speaker
        except ValueError:  # it only looks like a prefix
            return None
        return self._identities.of_speaker(Event(Origin(file, None, ""), speaker))

    def _named_rank(self, text: bytes) -> int | None:
        """As the program's own lines give it, such as "rank=2 step 5"."""
        shape = text.lower().translate(DIGITS)
        if b"rank" in shape and shape not in self._rank_fields and self.budget.spend():
            fields = (field for each in searcher("progress").search(shape) for field in each.fields)
            self._rank_fields[shape] = next(
                (slice(start, stop) for name, start, stop in fields if name == "rank"), None
            )
        field = self._rank_fields.get(shape)
        # "rank0_barrier.py" is a name, and no signature.
        return int(text[field]) if field and not text.startswith(b"_", field.stop) else None
