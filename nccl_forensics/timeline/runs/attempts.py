"""Lining up the restarts that a job's files show."""

import re
from typing import cast

from ...events import Dump, EventList, Exit, Identity
from .restarts import Segment

_ATTEMPT_FOLDER = re.compile(r"(?:^|/)attempt_(\d{1,6})/")


def split_attempts(files: list[list[Segment]]) -> list[list[Segment]]:
    """From each file's segments to each attempt's."""
    numbers = [_folder_number(segments, len(files)) for segments in files]
    count = max([1, *map(len, files), *(number + 1 for number in numbers if number is not None)])
    attempts: list[list[Segment]] = [[] for _ in range(count)]
    incomplete = []
    for segments, number in zip(files, numbers, strict=True):
        if number is not None:
            attempts[number] += segments
        elif len(segments) == count:
            for attempt, segment in zip(attempts, segments, strict=True):
                attempt.append(segment)
        else:
            incomplete.append(segments)
    _place_incomplete(attempts, incomplete)
    return attempts


def _folder_number(segments: list[Segment], highest: int) -> int | None:
    match = _ATTEMPT_FOLDER.search(segments[0].digest.file)
    return min(int(match[1]), highest) if match else None


def _place_incomplete(attempts: list[list[Segment]], files: list[list[Segment]]) -> None:
    """A file that lacks some attempts holds those with its pids, or the nearest in time, or else the last ones."""
    if not files:
        return
    ends, pids = list(map(_end, attempts)), list(map(_pids, attempts))
    for segments in files:
        for index, segment in enumerate(segments, len(attempts) - len(segments)):
            own = _pids([segment])
            sharing = [number for number, each in enumerate(pids) if not each.isdisjoint(own)]
            attempts[sharing[0] if len(sharing) == 1 else _nearest(ends, segment.clock, index)].append(segment)


def _pids(segments: list[Segment]) -> set[tuple[int, int]]:
    """Each with its rank, because containers number their processes alike."""
    lines = [cast(Exit | Identity, line) for segment in segments for line in segment.events.only(Exit, Identity)]
    return {(line.rank, line.pid) for line in lines if line.rank is not None and line.pid is not None}


def _end(attempt: list[Segment]) -> int | None:
    return max((clock for segment in attempt if (clock := segment.clock) is not None), default=None)


def _nearest(ends: list[int | None], clock: int | None, otherwise: int) -> int:
    distances = [(abs(end - clock), index) for index, end in enumerate(ends) if end is not None and clock is not None]
    return min(distances)[1] if len(distances) == len(ends) else otherwise


def stale_dumps(events: EventList) -> set[str]:
    """A rank that wrote no dump in this run may have left one in an earlier run, and would seem far behind."""
    newest = _newest_calls(events)
    latest = max((created for created, _ in newest.values()), default=0)
    return {file for file, (created, timeout) in newest.items() if latest - created > 1.5 * timeout / 1000 + 300}


def _newest_calls(events: EventList) -> dict[str, tuple[float, int]]:
    """The time and the timeout of each dump's last call."""
    entries = {event.origin.file: event.entries[-1] for event in events.only(Dump) if event.entries}
    return {file: (each.created_s, each.timeout_ms or 600_000) for file, each in entries.items() if each.created_s}
