"""Splitting restarts, and several runs in one paste or folder."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass, field

from ..events import (
    Dump,
    DumpSignal,
    Echo,
    Event,
    EventList,
    Exit,
    Fingerprint,
    Identity,
    Kill,
    Notice,
    Stack,
    Stopped,
    StuckWork,
)
from ..parsing import Digest
from .sites import site_of

_ATTEMPT_FOLDER = re.compile(r"(?:^|/)attempt_(\d{1,6})/")
_ENDS_THE_JOB = ("spawn", "lightning")
_CLOCK_SLACK = 120
_LINGERS = 600
"""With dumps on, 2.4 exits a whole heartbeat period after its timeout."""


@dataclass
class Segment:
    """The part of one file that belongs to one attempt."""

    digest: Digest
    events: EventList
    failed_at: dict[int, int] = field(default_factory=dict)
    """The clock of each rank's timeout or exit."""

    @property
    def clock(self) -> int | None:
        return next((event.origin.clock for event in reversed(self.events) if event.origin.clock is not None), None)


def split_attempts(digests: list[Digest]) -> list[list[Segment]]:
    files = [_split_file(digest) for digest in digests if not digest.skipped]
    numbered = [_ATTEMPT_FOLDER.search(segments[0].digest.file) for segments in files]
    count = max([1, *map(len, files), *(min(int(match[1]), len(files)) + 1 for match in numbered if match)])
    if count == 1:
        return _split_by_file([segments[0] for segments in files])
    attempts: list[list[Segment]] = [[] for _ in range(count)]
    for segments, match in zip(files, numbered, strict=True):
        if match:
            attempts[min(int(match[1]), count - 1)] += segments
        elif len(segments) == count:
            for attempt, segment in zip(attempts, segments, strict=True):
                attempt.append(segment)
    ends = [max((s.clock for s in attempt if s.clock is not None), default=None) for attempt in attempts]
    for segments, match in zip(files, numbered, strict=True):
        if not match and len(segments) < count:
            for index, segment in enumerate(segments, count - len(segments)):
                attempts[_nearest(ends, segment.clock, index)].append(segment)
    return attempts


def _nearest(ends: list[int | None], clock: int | None, otherwise: int) -> int:
    distances = [(abs(end - clock), index) for index, end in enumerate(ends) if end is not None and clock is not None]
    return min(distances)[1] if len(distances) == len(ends) else otherwise


def _split_by_file(segments: list[Segment]) -> list[list[Segment]]:
    """Files are different runs if one rank failed in both, at different times."""
    timed = sorted((s for s in segments if s.failed_at), key=lambda segment: min(segment.failed_at.values()))
    runs: list[dict[int, int]] = [{}]
    for segment in timed:
        if any(
            clock - runs[-1].get(rank, clock) > _LINGERS + _CLOCK_SLACK for rank, clock in segment.failed_at.items()
        ):
            runs.append({})
        runs[-1].update(segment.failed_at)
    if len(runs) == 1:
        return [segments]
    attempts: list[list[Segment]] = [[] for _ in runs]
    ends: list[int | None] = [max(run.values()) for run in runs]
    for segment in segments:
        attempts[_nearest(ends, segment.clock, len(runs) - 1)].append(segment)
    return attempts


class _Splitter:
    """A new attempt shows when, after a launcher's ending, something happens that happens once in a run."""

    def __init__(self, launchers_per_pid: int) -> None:
        self.launchers_per_pid = launchers_per_pid
        self.ending: int | None = None
        """The index of the last event that belongs to the ending."""
        self.endings: Counter[object] = Counter()
        self.first_failures: dict[object, object] = {}
        self.timeouts: dict[object, int] = {}
        self.dead: set[int] = set()
        self.stopped: Counter[object] = Counter()
        self.node_size = 1
        self.all_dead = self.failed = False

    def starts_anew(self, event: Event) -> bool:
        speaker = event.speaker
        rank = speaker.rank if speaker.rank is not None else speaker.group_rank
        if isinstance(event, Exit):
            return self.endings[self._ending_key(event)] >= self.launchers_per_pid
        if isinstance(event, (Notice, Identity)):
            starts = event.kind in ("torchrun_started", "deepspeed_started", "lightning_member")
            return starts and (self.failed or self.ending is not None)
        if isinstance(event, StuckWork) and speaker.rank is not None and event.origin.clock is not None:
            earlier = self.timeouts.setdefault(speaker.rank, event.origin.clock)
            if abs(event.origin.clock - earlier) > (event.timeout_ms or 0) / 1000 + 10 * _CLOCK_SLACK:
                return True
        if (what := _once_per_process(event)) is None or speaker.role in ("summary", "spawn"):
            return False
        key = speaker.stream if speaker.rank is None else rank, rank, type(event)
        seen = self.first_failures.get(key)
        if self.ending is None:
            self.failed |= isinstance(event, StuckWork)
            self.first_failures.setdefault(key, what)
            return False
        if seen == what and not isinstance(event, Stack):
            return False  # the same timeout, repeated by what() or a launcher's quote
        return self.all_dead or speaker.rank in self.dead or (seen is not None and rank is not None)

    def note(self, index: int, event: Event) -> None:
        if isinstance(event, Exit) and event.exit_code != 0:
            self.ending = index
            self.all_dead |= event.launcher in _ENDS_THE_JOB and not any(event.speaker[3:6])
            if key := self._ending_key(event):
                self.endings[key] += 1
            if event.rank is not None:
                # The launcher has by now stopped the node's other ranks too.
                first = event.rank - (event.local_rank or 0)
                self.dead.update(range(first, max(event.rank + 1, first + self.node_size)))
            elif event.launcher == "torchrun" and event.speaker.launcher_pid:
                self.node_size = self.stopped.pop((event.speaker.launcher_pid, event.speaker[3:6]), 0) + 1
        elif isinstance(event, Stopped) and not event.forced and self.launchers_per_pid == 1:
            self.stopped[event.speaker.launcher_pid, event.speaker[3:6]] += 1
        elif (
            isinstance(event, Kill)
            or (isinstance(event, Notice) and event.kind == "restart")
            or (self.ending is not None and event.speaker.role in ("summary", "spawn"))
        ):
            self.ending = index

    @staticmethod
    def _ending_key(event: Exit) -> object:
        """What a launcher prints once in an attempt."""
        if event.launcher in _ENDS_THE_JOB:
            return event.launcher, event.speaker[3:6]
        if event.launcher == "torchrun" and event.speaker.launcher_pid:
            return event.speaker.launcher_pid, event.speaker[3:6]
        return None


def _once_per_process(event: Event) -> object:
    if isinstance(event, StuckWork):
        return event.seq_num, event.op
    if isinstance(event, Fingerprint) and not event.of_peer:
        return event.calls_before, event.op
    if isinstance(event, Echo) and event.kind == "watchdog_stuck":
        return event.kind
    if isinstance(event, DumpSignal) and event.last_enqueued is not None:
        return event.last_enqueued
    if isinstance(event, Stack) and event.kind == "exception" and event.frames and not event.chained:
        return None if site_of(event.frames).is_launcher else event.exception
    return None


def _split_file(digest: Digest) -> list[Segment]:
    events = digest.events
    clocks = [clock for event in events.only(StuckWork) if (clock := event.origin.clock)]
    spread = max(clocks, default=0) - min(clocks, default=0)
    if spread < _CLOCK_SLACK and events.types.isdisjoint((Exit, Kill, Notice, Identity)):
        return [_segment(digest, events)]
    starts = [0]
    splitter, index = _Splitter(_launchers_per_pid(events)), 0
    while index < len(events):
        if index > starts[-1] and splitter.starts_anew(events[index]):
            index = index if splitter.ending is None else splitter.ending + 1
            starts.append(index)
            splitter = _Splitter(splitter.launchers_per_pid)
        if index == starts[-1]:
            splitter.starts_anew(events[index])
        splitter.note(index, events[index])
        index += 1
    return [_segment(digest, EventList(events[start:stop])) for start, stop in itertools.pairwise([*starts, None])]


def _launchers_per_pid(events: EventList) -> int:
    """In containers every node's torchrun can have the same pid, and only their summaries' hosts tell them apart."""
    exits = events.only(Exit)
    hosts = {exit.host for exit in exits if exit.launcher == "summary" and exit.host}
    launchers = {_Splitter._ending_key(exit) for exit in exits if exit.launcher == "torchrun"}
    return max(1, len(hosts) // max(1, len(launchers)))


def _segment(digest: Digest, events: EventList) -> Segment:
    segment = Segment(digest, events)
    ended_at = None
    for event in events.only(StuckWork, Exit):
        if isinstance(event, StuckWork) and event.speaker.rank is not None and event.origin.clock is not None:
            segment.failed_at.setdefault(event.speaker.rank, event.origin.clock)
        elif isinstance(event, Exit):
            ended_at = event.origin.clock or ended_at
            if event.rank is not None and ended_at is not None:
                segment.failed_at.setdefault(event.rank, ended_at)
    return segment


def stale_dumps(events: EventList) -> set[str]:
    """A rank that wrote no dump in this run may have left one in an earlier run, and would seem far behind."""
    newest = {
        event.origin.file: (event.entries[-1].created_s or 0, event.entries[-1].timeout_ms or 600_000)
        for event in events.only(Dump)
        if event.entries and event.entries[-1].created_s
    }
    latest = max((created for created, _ in newest.values()), default=0)
    return {file for file, (created, timeout) in newest.items() if latest - created > 1.5 * timeout / 1000 + 300}
