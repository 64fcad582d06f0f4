"""What a file shows about which job wrote it."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any

from ...events import (
    Absentees,
    Communicator,
    Dump,
    Echo,
    Event,
    Exit,
    Fault,
    Fingerprint,
    Identity,
    Kill,
    Notice,
    Progress,
    Record,
    Stack,
    Stopped,
    StuckWork,
    to_clock,
)
from ..sites import site_of
from .clocks import ZONES, earlier, later
from .restarts import Segment, is_finish, is_start, is_step

_JOB_ID = re.compile(r"(?i)(?<![a-z])(?:slurm|job)(?:[_-]?id)?[_.=-]?(\d{3,12})(?!\d|-\d\d-\d\d)|\.[oe](\d{3,12})$")
_YEAR = re.compile(r"(?<!\d)(20\d\d)-[01]\d-[0-3]\d[T _]\d\d:")
_POINT_TO_POINT = ("SEND", "RECV", "COALESCED")
_OF_THE_KERNEL = ("xid", "oom_killer", "switch_failed", "gpu_failed")
_LARGEST_NODE = 256
_STEPS_OF_A_RUN = 3
"""Words such as "step 2" turn up in any text."""

Claims = dict[object, set[object]]


@dataclass(eq=False)
class Signs:
    """Of one file, or of several that belong together."""

    name: str
    files: list[list[Segment]]
    job_id: int | None = None
    modified: float | None = None
    first: int | None = None
    last: int | None = None
    began: int | None = None
    """The clock of the first start-up line or training step."""
    ranks: set[int] = field(default_factory=set)
    pids: Claims = field(default_factory=dict)
    """Of each rank or GPU. A dump has the time of its last call instead."""
    fates: Claims = field(default_factory=dict)
    """How each rank ended. A file may show only part of that."""
    marks: set[object] = field(default_factory=set)
    """Pids, communicator ids and each rank's stuck SeqNum, which two runs hardly share."""
    dump_folders: set[str] = field(default_factory=set)
    trained: bool = False
    timed_out: bool = False
    failed: bool = False
    ended: bool = False
    is_dump: bool = False

    @property
    def is_a_run(self) -> bool:
        """Start-up lines, stack samples and the kernel's log only accompany one."""
        return self.trained or self.failed or self.ended

    @property
    def has_text(self) -> bool:
        return any(segments[0].digest.size for segments in self.files)

    @functools.cached_property
    def year(self) -> int | None:
        events = (event for segments in self.files for event in reversed(segments[-1].events))
        return next((int(match[1]) for event in events if (match := _YEAR.search(event.origin.text))), None)

    def copy(self) -> "Signs":
        fresh = Signs(self.name, [], is_dump=self.is_dump)
        fresh.add(self)
        return fresh

    def add(self, other: "Signs") -> None:
        self.files += other.files
        self.job_id = self.job_id or other.job_id
        self.ranks |= other.ranks
        self.marks |= other.marks
        self.dump_folders |= other.dump_folders
        _merge(self.pids, other.pids)
        _merge(self.fates, other.fates)
        if other.is_dump == self.is_dump and (other.is_a_run or not self.is_a_run):
            self._add_course(other)

    def _add_course(self, other: "Signs") -> None:
        self.modified = max(filter(None, (self.modified, other.modified)), default=None)
        self.first, self.began = earlier(self.first, other.first), earlier(self.began, other.began)
        self.last = later(self.last, other.last)
        self.trained |= other.trained
        self.timed_out |= other.timed_out
        self.failed |= other.failed
        self.ended |= other.ended


def _merge(claims: Claims, more: Claims) -> None:
    for key, values in more.items():
        claims[key] = claims[key] | values if key in claims else values


def signs_of(segments: list[Segment]) -> Signs:
    digest = segments[0].digest
    ids = [int(slurm or pbs) for slurm, pbs in _JOB_ID.findall(digest.file)]
    signs = Signs(digest.file, [segments], ids[-1] if ids else None, digest.modified)
    for segment in segments:
        _Reader(signs).read(segment)
    _claim_quiet_ranks(signs)
    return signs


def _claim_quiet_ranks(signs: Signs) -> None:
    """A node's ranks are consecutive, so a rank amid those that fail in this file would have failed here too."""
    ranks = [rank for rank in signs.fates if isinstance(rank, int)]
    span = range(min(ranks, default=0), max(ranks, default=0) + 1)
    if 3 <= len(ranks) < len(span) <= len(ranks) * 4 // 3:
        signs.fates.update({rank: {"quiet"} for rank in span if rank not in signs.fates})


class _Reader:
    def __init__(self, signs: Signs) -> None:
        self._signs = signs
        self._steps = 0
        self._processes: set[object] = set()

    def read(self, segment: Segment) -> None:
        signs, events = self._signs, segment.events
        for clock in {event.origin.clock for event in events}:
            signs.first, signs.last = earlier(signs.first, clock), later(signs.last, clock)
        signs.ranks.update(rank for event in events if (rank := event.speaker.rank) is not None)
        if not events.types.isdisjoint((Absentees, Echo, Fingerprint)):
            signs.failed = signs.ended = True
        for event in events.only(*_HANDLERS):
            _HANDLERS[type(event)](self, event)

    def _course(self, event: Event) -> None:
        signs = self._signs
        if is_step(event) or is_start(event):
            self._steps += is_step(event)
            signs.trained |= self._steps >= _STEPS_OF_A_RUN or getattr(event, "is_bar", False)
            signs.began = earlier(signs.began, event.origin.clock)
        elif is_finish(event):
            signs.ended = True

    def _stuck_work(self, work: StuckWork) -> None:
        signs = self._signs
        signs.failed = signs.ended = signs.timed_out = True
        if work.origin.clock is not None and work.timed_out:
            signs.first = earlier(signs.first, work.origin.clock - (work.ran_ms or work.timeout_ms or 0) // 1000)
        if work.speaker.rank is not None and work.seq_num is not None and work.op not in _POINT_TO_POINT:
            signs.fates.setdefault(work.speaker.rank, set()).add(work.seq_num)
            signs.marks.add((work.speaker.rank, work.seq_num))

    def _stack(self, stack: Stack) -> None:
        speaker = stack.speaker
        site = site_of(stack.frames)
        if stack.kind != "exception" or not stack.exception:
            return
        # Only torch's hook for uncaught exceptions prints the rank before a traceback.
        uncaught = speaker.rank is not None or speaker.role == "spawn"
        self._signs.failed = True
        self._signs.ended |= uncaught or site.from_entry_point
        if uncaught and (speaker.rank is not None or not site.communicates):
            self._signs.fates.setdefault(speaker.rank, set()).add(stack.exception)

    def _fault(self, fault: Fault) -> None:
        if fault.kind not in _OF_THE_KERNEL:
            self._signs.failed = self._signs.ended = True

    def _ending(self, event: Exit | Stopped | Kill) -> None:
        self._signs.ended = True
        self._signs.failed |= getattr(event, "exit_code", None) != 0
        self._process(event)
        if isinstance(event, Exit) and event.rank is not None and (event.local_rank or 0) < _LARGEST_NODE:
            self._signs.ranks.update(range(event.rank - (event.local_rank or 0), event.rank + 1))

    def _identity(self, event: Identity) -> None:
        self._signs.job_id = self._signs.job_id or event.job_id
        self._process(event)
        self._course(event)

    def _process(self, event: Event) -> None:
        rank, pid = getattr(event, "rank", None), getattr(event, "pid", None)
        if pid is not None:
            self._signs.marks.add(pid)
            if rank is not None:
                self._signs.pids.setdefault(rank, set()).add(pid)

    def _communicator(self, event: Communicator) -> None:
        host, pid = event.speaker.host, event.speaker.pid
        # Subgroups number their members alike, so only a process's first communicator tells it from its neighbours.
        if pid is not None and (host, pid) not in self._processes:
            self._processes.add((host, pid))
            self._signs.marks.update((pid, event.comm_id or pid))
            gpu = host, event.bus_id, event.device, event.comm_rank, event.nranks
            self._signs.pids.setdefault(gpu, set()).add(pid)

    def _record(self, record: Record) -> None:
        """Containers number their processes alike, but two runs never start at one moment."""
        self._signs.ended = True
        self._signs.failed |= record.kind != "left"
        self._signs.pids["started", record.speaker.rank] = {record.started}

    def _dump(self, dump: Dump) -> None:
        signs = self._signs
        if signs.ended and ("started", dump.speaker.rank) in signs.pids:
            return  # it is part of a record
        signs.is_dump = signs.ended = True
        signs.dump_folders.add(dump.origin.file.rpartition("/")[0])
        if dump.entries and (created := dump.entries[-1].created_s):
            clock = to_clock(datetime.fromtimestamp(created, timezone.utc))
            signs.first, signs.last = clock - ZONES, clock + ZONES
            signs.pids["dump", dump.origin.file.rpartition("/")[2]] = {int(created)}
        signs.marks.update((dump.speaker.rank, entry.seq_num) for entry in dump.entries if entry.pending)


_HANDLERS: dict[type[Event], Callable[[_Reader, Any], None]] = {
    Communicator: _Reader._communicator,
    Dump: _Reader._dump,
    Exit: _Reader._ending,
    Fault: _Reader._fault,
    Identity: _Reader._identity,
    Kill: _Reader._ending,
    Notice: _Reader._course,
    Progress: _Reader._course,
    Record: _Reader._record,
    Stack: _Reader._stack,
    Stopped: _Reader._ending,
    StuckWork: _Reader._stuck_work,
}
