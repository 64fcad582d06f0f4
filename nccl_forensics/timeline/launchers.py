"""What a launcher shows by the workers that it signalled, and by those that it did not have to.

When a worker fails, torchrun sends a closing signal to each that still runs, and its summary lists each that failed. A
worker that is in neither had ended with code 0. mp.spawn names only one failed child, so it shows no such thing.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import cast

from ..events import Event, EventList, Exit, Notice, Stopped, precedes
from .folding import Folder
from .identity import short_host
from .model import Attempt, Process
from .runs import Segment

_LARGEST_NODE = 256
_LISTS_THE_SIGNALLED = re.compile(r"\(pid: \d+\) (?:$| \(SIG)")
"""A summary with room for a signal's name is newer than 2.10, from which on it lists the signalled workers too."""


def count_terminated(events: EventList) -> int:
    living = (line for line in events.only(Stopped) if line.was_alive and line.pid is not None)
    return len({(line.speaker.stream, line.speaker.launcher_pid, line.pid) for line in living})


@dataclass
class _Launcher:
    """The lines of torchrun on one node."""

    segment: Segment
    node: object
    banners: int = 0
    signalled: list[Stopped] = field(default_factory=list)
    failures: list[Exit] = field(default_factory=list)
    listed: list[Exit] = field(default_factory=list)

    def add(self, line: Exit | Stopped | Notice) -> None:
        if isinstance(line, Stopped):
            self.signalled.append(line)
        elif isinstance(line, Notice):
            self.banners += line.kind == "torchrun_started"
        elif line.launcher == "torchrun":
            self.failures.append(line)
        elif line.launcher == "summary":
            self.listed.append(line)

    @property
    def first_rank(self) -> int:
        return (self.listed[0].rank or 0) - (self.listed[0].local_rank or 0)

    @property
    def signalled_pids(self) -> set[int]:
        return {line.pid for line in self.signalled if line.pid is not None}

    @property
    def is_whole(self) -> bool:
        return len(self.failures) == 1 and self._has_whole_summary and self._shows_signals and self._has_its_start

    @property
    def _shows_signals(self) -> bool:
        """The banner and the signals are warnings, which a log level can hide."""
        return bool(self.banners or self.signalled or _LISTS_THE_SIGNALLED.search(self.listed[0].origin.text))

    @property
    def _has_whole_summary(self) -> bool:
        """The root cause is its last entry."""
        if [entry.root_cause for entry in self.listed] != [False] * (len(self.listed) - 1) + [True]:
            return False
        return all(map(self._is_of_this_node, self.listed)) and self.failures[0].pid in {e.pid for e in self.listed}

    def _is_of_this_node(self, entry: Exit) -> bool:
        return entry.local_rank is not None and entry.rank == self.first_rank + entry.local_rank

    @property
    def _has_its_start(self) -> bool:
        """The output of `tail` may begin among the signals."""
        return not isinstance(self.segment.events[0], (Stopped, Exit))


def mark_unsignalled(folder: Folder, segments: list[Segment]) -> None:
    """Set `left` for the workers that had ended by themselves when their launcher gave up."""
    if Exit not in folder.attempt.events.types or _may_hide_a_failure(folder.attempt):
        return
    for launcher in _telling_launchers(folder, segments):
        for process in _unsignalled(folder, launcher):
            process.left = process.left or launcher.failures[0]


def _telling_launchers(folder: Folder, segments: list[Segment]) -> Iterator[_Launcher]:
    for segment in filter(_has_whole_endings, segments):
        for launcher in _launchers(folder, segment):
            if launcher.is_whole and _ended_the_job(folder, launcher):
                yield launcher


def _has_whole_endings(segment: Segment) -> bool:
    return Exit in segment.events.types and not (segment.digest.has_gaps or segment.digest.why_incomplete)


def _may_hide_a_failure(attempt: Attempt) -> bool:
    """Older releases omit a worker that dies in the instant between their poll and their signals. Its words remain."""
    return bool(attempt.losses or attempt.unread or attempt.twins) or any(map(_failed, attempt.unnamed))


def _failed(process: Process) -> bool:
    return bool(process.error or process.waits or process.faults or process.echoes)


def _launchers(folder: Folder, segment: Segment) -> list[_Launcher]:
    by_node: dict[object, _Launcher] = {}
    for line in cast(list[Exit | Stopped | Notice], segment.events.only(Exit, Stopped, Notice)):
        node = folder.identities.ties.node(segment.digest.file, line.speaker)
        if node not in by_node:
            by_node[node] = _Launcher(segment, node)
        by_node[node].add(line)
    return list(by_node.values())


def _ended_the_job(folder: Folder, launcher: _Launcher) -> bool:
    """Whether the workers' output is here, and no signal from outside reached them all at once."""
    heard = any(_failed(folder.rank(entry.rank or 0)) for entry in launcher.listed)
    return heard and all(precedes(launcher.failures[0], kill) for kill in folder.attempt.kills)


def _unsignalled(folder: Folder, launcher: _Launcher) -> Iterator[Process]:
    file, identities = launcher.segment.digest.file, folder.identities
    pids = launcher.signalled_pids
    signalled = {identities.ties.of_process(file, None, pid) for pid in pids}
    for rank in _ranks_of(folder, launcher):
        process = folder.attempt.ranks.get(rank) or Process(rank)
        may_be_signalled = rank in signalled or (None in signalled and process.pid in (None, *pids))
        if not (may_be_signalled or _is_accounted_for(process)):
            yield folder.rank(rank)


def _is_accounted_for(process: Process) -> bool:
    return bool(process.exit or process.stopped or process.alive) or _failed(process)


def _ranks_of(folder: Folder, launcher: _Launcher) -> range:
    """Those that certainly ran on this node. Its ranks are consecutive, and the banner is printed only for several."""
    first = launcher.first_rank
    size = max(max(entry.local_rank or 0 for entry in launcher.listed) + 1, 2 if launcher.banners == 1 else 1)
    if stated := folder.identities.world.ranks_per_node:
        size = max(size, stated)
    else:
        size = max(size, _highest_neighbour(folder, launcher) + 1 - first)
    return range(first, min(first + size, folder.attempt.world_size)) if size <= _LARGEST_NODE else range(0)


def _highest_neighbour(folder: Folder, launcher: _Launcher) -> int:
    """Of the ranks that speak where this launcher does, if they are on its host or no other launcher started there."""
    identities, host = folder.identities, short_host(launcher.listed[0].host)
    known = {rank for rank in map(identities.of_speaker, _heard_beside(folder, launcher)) if rank is not None}
    if not _is_alone(launcher, known):
        known = {rank for rank in known if host is not None and identities.ties.hosts.get(rank) == host}
    return max(known, default=-1)


def _is_alone(launcher: _Launcher, ranks: set[int]) -> bool:
    first = launcher.first_rank
    return launcher.banners == 1 and min(ranks, default=first) >= first and not _may_be_several_nodes(launcher, ranks)


def _heard_beside(folder: Folder, launcher: _Launcher) -> list[Event]:
    """One line of each speaker."""
    file, by_speaker = launcher.segment.digest.file, {event.speaker: event for event in launcher.segment.events}
    return [
        event for speaker, event in by_speaker.items() if folder.identities.ties.node(file, speaker) == launcher.node
    ]


def _may_be_several_nodes(launcher: _Launcher, ranks: set[int]) -> bool:
    """Nodes are of one size, and rank 0 may print a line for each rank of the job."""
    workers = len({line.pid for line in launcher.signalled} | {entry.pid for entry in launcher.listed})
    span = max(ranks, default=0) + 1 - launcher.first_rank
    return 1 < workers < span and span % workers == 0
