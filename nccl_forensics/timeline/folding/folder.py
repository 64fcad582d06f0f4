"""The records of an attempt's processes while they are being filled, and whose line an event is."""

import functools
from collections import defaultdict
from typing import cast

from ...events import (
    Absentees,
    Communicator,
    Dump,
    Event,
    Exit,
    Fault,
    Launches,
    NcclCall,
    Notice,
    Progress,
    Speaker,
    Stack,
    Stopped,
    StuckWork,
    WorkStatus,
    precedes,
)
from ...reading import MAX_RANKS
from .. import calls
from ..identity import Identities, short_host
from ..model import DEFAULT_GROUP, Attempt, Call, Process
from ..runs import is_finish
from ..steps import Steps
from .exceptions import Role
from .subgroups import shows_subgroups


class Folder:
    def __init__(self, attempt: Attempt, identities: Identities) -> None:
        self.attempt, self.identities = attempt, identities
        self.dumps: dict[Process, Dump] = {}
        self.group_ranks: dict[str, dict[Process, int]] = defaultdict(dict)
        self.descs: dict[str, str] = {}
        self.communicators: dict[tuple[Process, str], list[Communicator]] = defaultdict(list)
        self.nccl_calls: dict[tuple[Process, str | None], list[NcclCall]] = defaultdict(list)
        self.waiting_signs: dict[Process, list[Event]] = defaultdict(list)
        """The lines that show a wait and give no number, in order."""
        self.wait_stacks: dict[Process, list[Stack]] = defaultdict(list)
        self.raised: dict[Process, list[Stack]] = defaultdict(list)
        """Each process's own exceptions, in order."""
        self.hearsay: dict[int, Call] = {}
        self.last_raised: dict[object, tuple[Stack, Role, Process]] = {}
        """By file and stream, for the traceback that may be chained to it."""
        self.observations: list[Absentees] = []
        self.last_waiter: Process | None = None
        self.line: tuple[Event, ...] = ()
        """The events of the line with the latest stack or fingerprint."""
        self.lent: Process | None = None
        """Whose traceback ends in this line. The line's other events are that process's too."""
        self.in_handler = False
        """Whether a signal handler raised the error in this line."""
        watchdog = cast(list[StuckWork | WorkStatus], attempt.events.only(StuckWork, WorkStatus))
        self.numbers_are_guids = any(event.origin.clock is not None for event in watchdog)
        self.has_subgroups = shows_subgroups(attempt.events, watchdog)
        self._unnamed: dict[object, Process] = {}
        self._nameless_progress: dict[object, list[Progress]] = defaultdict(list)

    @functools.cached_property
    def ranked_timeouts(self) -> set[object]:
        return {timeout_key(work) for work in self.attempt.events.only(StuckWork) if work.speaker.rank is not None}

    @functools.cached_property
    def steps(self) -> Steps:
        return Steps(self.attempt.events.only(Progress))

    @functools.cached_property
    def finish(self) -> Event | None:
        last = next(filter(is_finish, reversed(self.attempt.events.only(Notice, Progress))), None)
        return None if last is None or self.steps.advance_after(last) else last

    def passed(self, warning: Event) -> bool:
        """Whether the job went on after a warning of a stall."""
        return self.steps.advance_after(warning) or bool(self.finish and precedes(warning, self.finish))

    def rank(self, rank: int) -> Process:
        if rank not in self.attempt.ranks:
            self.attempt.ranks[rank] = Process(rank)
        return self.attempt.ranks[rank]

    def global_rank(self, event: Event) -> int | None:
        rank = self.identities.of_speaker(event)
        if rank is not None or isinstance(event, Progress):
            return rank
        if isinstance(event, Fault) and event.rank is not None:
            return event.rank if event.rank < MAX_RANKS else None
        group_rank = _group_rank(event)
        return group_rank if group_rank is not None and self._is_global(event, group_rank) else None

    def _is_global(self, event: Event, group_rank: int) -> bool:
        if group_rank >= MAX_RANKS:
            return False
        if calls.group_name(event.speaker, self.numbers_are_guids) == DEFAULT_GROUP:
            return True
        lowest = self.identities.ties.lowest_in_file.get(event.origin.file, 0)
        return not self.has_subgroups and not (isinstance(event, Fault) and group_rank < lowest)

    def rank_of_pid(self, event: Exit | Stopped | Fault | Launches) -> int | None:
        if event.pid is None:
            return None
        return self.identities.ties.of_process(event.origin.file, event.speaker.host, event.pid)

    def owner(self, event: Event) -> Process:
        speaker = event.speaker
        rank = speaker.rank
        if rank is None or self.identities.filtered:
            rank = self.global_rank(event)
        process = self._nameless(event) if rank is None else self.attempt.ranks.get(rank) or self.rank(rank)
        if speaker.pid is not None:
            process.pid = speaker.pid
        return process

    def _nameless(self, event: Event) -> Process:
        speaker = self.identities.ties.corrected(event.origin.file, event.speaker)
        key = _process_key(speaker) or object()
        if key not in self._unnamed:
            self._unnamed[key] = Process(local_rank=speaker.local_rank, host=short_host(speaker.host))
            self.attempt.unnamed.append(self._unnamed[key])
        return self._unnamed[key]

    def keep_nameless_progress(self, line: Progress) -> None:
        if key := _process_key(self.identities.ties.corrected(line.origin.file, line.speaker)):
            self._nameless_progress[key].append(line)

    def progress_of(self, process: Process) -> list[Progress]:
        """Also for a process that has a pid or a local rank and no global one. Valid once all is folded."""
        return process.progress or self._progress_of_unnamed.get(process, [])

    @functools.cached_property
    def _progress_of_unnamed(self) -> dict[Process, list[Progress]]:
        return {self._unnamed[key]: lines for key, lines in self._nameless_progress.items() if key in self._unnamed}

    def gave_up(self, process: Process, event: Event) -> bool:
        """Whatever a rank raises after its own timeout is a consequence."""
        if process.rank is not None:
            return any(isinstance(wait.event, StuckWork) and wait.event.timed_out for wait in process.waits)
        if self._has_a_dead_worker(event.origin.file):
            return event.speaker.role is None
        return self.last_waiter is not None and self.last_waiter.wait.event.origin.file == event.origin.file

    def _has_a_dead_worker(self, file: str) -> bool:
        """Whether this is the file of a supervisor, whose own errors follow from its worker's death."""
        return any(exit.launcher == "other" and exit.origin.file == file for exit in self.attempt.exits[:1])


def _group_rank(event: Event) -> int | None:
    in_message: int | None = getattr(event, "group_rank", None)
    return event.speaker.group_rank if in_message is None else in_message


def _process_key(speaker: Speaker) -> tuple[object, ...] | None:
    """What tells a process without a global rank from others, if anything does."""
    if speaker.pid is None and speaker.local_rank is None:
        return None
    return short_host(speaker.host), speaker.pid, speaker.local_rank, speaker.task


def timeout_key(event: StuckWork | WorkStatus) -> object:
    return event.speaker.group_rank, event.seq_num, getattr(event, "ran_ms", None)
