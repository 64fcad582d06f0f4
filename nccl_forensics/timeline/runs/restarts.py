"""Splitting one file where a run ends and another begins."""

import itertools
from collections import Counter
from dataclasses import dataclass

from ...events import (
    DumpSignal,
    Echo,
    Event,
    EventList,
    Exit,
    Fingerprint,
    Identity,
    Kill,
    Notice,
    Progress,
    Stack,
    Stopped,
    StuckWork,
)
from ...parsing import Digest
from ..sites import site_of
from .clocks import DAY, SLACK, elapsed, later

_ENDS_THE_JOB = ("spawn", "lightning")
_QUOTING_ROLES = ("summary", "spawn")
_LAUNCHER_STARTS = ("torchrun_started", "deepspeed_started")
_ONE_FAILURE = 1200
"""In seconds. One rank's timeouts in several groups lie no further apart than this and a timeout."""


@dataclass
class Segment:
    """The part of one file that belongs to one attempt."""

    digest: Digest
    events: EventList

    @property
    def clock(self) -> int | None:
        return next((event.origin.clock for event in reversed(self.events) if event.origin.clock is not None), None)


def is_start(event: Event) -> bool:
    return isinstance(event, (Notice, Identity)) and event.kind in (*_LAUNCHER_STARTS, "lightning_member")


def is_step(event: Event) -> bool:
    return type(event) is Progress and event.step is not None and event.activity is None


def is_finish(event: Event) -> bool:
    if type(event) is Progress:
        return event.activity == "finished" and event.epoch is None
    return type(event) is Notice and event.kind == "training_ended"


def split_file(digest: Digest) -> list[Segment]:
    events = digest.events
    if _shows_one_run(events):
        return [Segment(digest, events)]
    starts = [0]
    splitter, index = _Splitter(_launchers_per_pid(events)), 0
    while index < len(events):
        if splitter.starts_anew(events[index]) and index > starts[-1]:
            index = index if splitter.ending is None else splitter.ending + 1
            starts.append(index)
            splitter = _Splitter(splitter.launchers_per_pid)
            continue
        splitter.note(index, events[index])
        index += 1
    return [Segment(digest, EventList(events[start:stop])) for start, stop in itertools.pairwise([*starts, None])]


def _shows_one_run(events: EventList) -> bool:
    """A short cut for the thousands of files of a large job."""
    if not events.types.isdisjoint((Exit, Kill, Notice, Identity, Progress)):
        return False
    clocks = [clock for event in events.only(StuckWork) if (clock := event.origin.clock)]
    return max(clocks, default=0) - min(clocks, default=0) < SLACK


class _Splitter:
    """A new attempt shows when, after an ending, something happens that happens once in a run."""

    def __init__(self, launchers_per_pid: int) -> None:
        self.launchers_per_pid = launchers_per_pid
        self.ending: int | None = None
        """The index of the last event that belongs to a launcher's ending."""
        self._endings: Counter[object] = Counter()
        self._first_failures: dict[object, object] = {}
        self._timeouts: dict[int, int] = {}
        self._dead: set[int] = set()
        self._stopped: Counter[object] = Counter()
        self._node_size = 1
        self._latest: int | None = None
        self._all_dead = self._failed = self._trained = self._finished = False

    def starts_anew(self, event: Event) -> bool:
        if self._comes_much_later(event):
            return True
        if isinstance(event, Exit):
            return self._endings[_ending_key(event)] >= self.launchers_per_pid
        if is_start(event):
            relaunched = getattr(event, "kind", None) in _LAUNCHER_STARTS and (self._trained or self._finished)
            return relaunched or self._is_over
        return self._times_out_again(event) or self._fails_again(event)

    @property
    def _is_over(self) -> bool:
        return self._failed or self.ending is not None

    def _comes_much_later(self, event: Event) -> bool:
        if event.origin.clock is None or self._latest is None:
            return False
        pause = elapsed(self._latest, event.origin.clock)
        if self.ending is not None and is_step(event):
            return pause > SLACK
        # A time limit can end a job days after it hung, or after its script had finished.
        return pause > DAY and (self._is_over or self._finished) and not isinstance(event, (Kill, Stopped, Exit))

    def _times_out_again(self, event: Event) -> bool:
        if not isinstance(event, StuckWork) or event.speaker.rank is None or event.origin.clock is None:
            return False
        earlier = self._timeouts.setdefault(event.speaker.rank, event.origin.clock)
        return abs(elapsed(earlier, event.origin.clock)) > (event.timeout_ms or 0) / 1000 + _ONE_FAILURE

    def _fails_again(self, event: Event) -> bool:
        speaker = event.speaker
        if (what := _once_per_process(event)) is None or speaker.role in _QUOTING_ROLES:
            return False
        rank = speaker.rank if speaker.rank is not None else speaker.group_rank
        key = speaker.stream if speaker.rank is None else rank, rank, type(event)
        if self.ending is None:
            self._first_failures.setdefault(key, what)
            return False
        return self._outlives_the_ending(event, what, self._first_failures.get(key), rank)

    def _outlives_the_ending(self, event: Event, what: object, earlier: object, rank: int | None) -> bool:
        if earlier == what and not isinstance(event, Stack):
            return False  # the same timeout, repeated by what() or a launcher's quote
        return self._all_dead or event.speaker.rank in self._dead or (earlier is not None and rank is not None)

    def note(self, index: int, event: Event) -> None:
        self._latest = later(self._latest, event.origin.clock)
        self._failed |= isinstance(event, StuckWork)
        self._trained |= is_step(event)
        self._finished |= is_finish(event)
        if isinstance(event, Stopped) and not event.forced and self.launchers_per_pid == 1:
            self._stopped[event.speaker.launcher_pid, event.speaker[3:6]] += 1
        elif self._belongs_to_the_ending(event):
            self.ending = index
            if isinstance(event, Exit):
                self._note_exit(event)

    def _belongs_to_the_ending(self, event: Event) -> bool:
        if isinstance(event, Exit):
            return event.exit_code != 0
        if isinstance(event, Kill) or (isinstance(event, Notice) and event.kind == "restart"):
            return True
        return self.ending is not None and event.speaker.role in _QUOTING_ROLES

    def _note_exit(self, exit: Exit) -> None:
        self._all_dead |= exit.launcher in _ENDS_THE_JOB and not any(exit.speaker[3:6])
        if key := _ending_key(exit):
            self._endings[key] += 1
        if exit.rank is not None:
            # The launcher has by now stopped the node's other ranks too.
            first = exit.rank - (exit.local_rank or 0)
            self._dead.update(range(first, first + self._node_size), range(max(first, exit.rank - 256), exit.rank + 1))
        elif exit.launcher == "torchrun" and key:
            self._node_size = self._stopped.pop(key, 0) + 1


def _ending_key(event: Exit) -> object:
    """What a launcher prints once in an attempt."""
    if event.launcher in _ENDS_THE_JOB:
        return event.launcher, event.speaker[3:6]
    if event.launcher == "torchrun" and event.speaker.launcher_pid:
        return event.speaker.launcher_pid, event.speaker[3:6]
    return None


def _once_per_process(event: Event) -> object:
    match event:
        case StuckWork():
            return event.seq_num, event.op
        case Fingerprint(of_peer=False):
            return event.calls_before, event.op
        case Echo(kind="watchdog_stuck"):
            return event.kind
        case DumpSignal():
            return event.last_enqueued
        case Stack(kind="exception", chained=False) if event.frames and not site_of(event.frames).is_launcher:
            return event.exception
    return None


def _launchers_per_pid(events: EventList) -> int:
    """In containers every node's torchrun can have the same pid, and only their summaries' hosts tell them apart."""
    exits = events.only(Exit)
    hosts = {exit.host for exit in exits if exit.launcher == "summary" and exit.host}
    launchers = {_ending_key(exit) for exit in exits if exit.launcher == "torchrun"}
    return max(1, len(hosts) // max(1, len(launchers)))
