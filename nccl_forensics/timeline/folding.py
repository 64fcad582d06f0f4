"""Folding an attempt's events into one record for each process."""

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import Any, cast

from ..events import (
    Absentees,
    Communicator,
    Desync,
    Dump,
    DumpSignal,
    Echo,
    Event,
    EventList,
    Exit,
    Fault,
    Fingerprint,
    Identity,
    Issued,
    Kill,
    Launches,
    NcclCall,
    Notice,
    OutOfStep,
    Progress,
    Speaker,
    Stack,
    Stopped,
    StuckWork,
    WorkStatus,
    precedes,
)
from ..reading import MAX_RANKS
from . import calls
from .exceptions import Role, role_of, seems_uncaught
from .handlers import before_the_signal
from .identity import Identities, expand_tasks, short_host
from .model import DEFAULT_GROUP, UNKNOWN_GROUP, Attempt, Call, Counters, Process
from .observers import latest_report
from .sites import site_of
from .steps import Steps
from .subgroups import shows_subgroups

_SHOWS_WAITING = {
    "timeout", "closed", "aborted", "barrier_reached", "awaiting_unique_id", "watchdog_stuck", "going_down",
    "size_differs", "garbage_size",
}  # fmt: skip
_SAID_BY_AN_ERROR = {Absentees, Echo, Fault, Fingerprint, OutOfStep}
_MAY_PASS = ("stall_suspected", "shell_terminated")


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
        self._last_raised: dict[object, tuple[Stack, Role, Process]] = {}
        """By file and stream, for the traceback that may be chained to it."""
        self._unnamed: dict[object, Process] = {}
        self._nameless_progress: dict[object, list[Progress]] = defaultdict(list)
        self._observations: list[Absentees] = []
        self._last_waiter: Process | None = None
        watchdog = cast(list[StuckWork | WorkStatus], attempt.events.only(StuckWork, WorkStatus))
        self._guids = any(event.origin.clock is not None for event in watchdog)
        self.has_subgroups = shows_subgroups(attempt.events, watchdog)
        self._line: tuple[Event, ...] = ()
        """The events of the line with the latest stack or fingerprint."""
        self._lent: Process | None = None
        """Whose traceback ends in this line. The line's other events are that process's too."""

    def fold(self) -> None:
        handlers: dict[type[Event], Callable[[Any], None]] = {
            Absentees: self._absentees,
            Communicator: self._communicator,
            Desync: self._absentees,
            Dump: self._dump,
            DumpSignal: self._dump_signal,
            Echo: self._echo,
            Exit: self._exit,
            Fault: self._fault,
            Fingerprint: self._fingerprint,
            Identity: self._identity,
            Issued: self._issued,
            Kill: self.attempt.kills.append,
            Launches: self._launches,
            NcclCall: self._nccl_call,
            Notice: self._notice,
            OutOfStep: self._out_of_step,
            Progress: self._progress,
            Stack: self._stack,
            Stopped: self._stopped,
            StuckWork: self._watchdog,
            WorkStatus: self._watchdog,
        }
        events, line_end, muted_until = self.attempt.events, 0, 0
        for index, event in enumerate(events):
            kind = type(event)
            if index >= line_end:
                self._lent = None
                if kind is Stack or kind is Fingerprint:
                    start, line_end = _line_around(events, index)
                    self._line = events[start:line_end]
                    if type(event) is Stack and start == index:
                        self._lent = self._line_owner(event)
                        muted_until = line_end if self._in_handler(event) else 0
            if index >= muted_until or kind not in _SAID_BY_AN_ERROR:
                handlers[kind](event)
        self._add_observed_stall()

    @functools.cached_property
    def _known_timeouts(self) -> set[object]:
        return {_timeout_key(work) for work in self.attempt.events.only(StuckWork) if work.speaker.rank is not None}

    @functools.cached_property
    def steps(self) -> Steps:
        return Steps(self.attempt.events.only(Progress))

    @functools.cached_property
    def finish(self) -> Event | None:
        lines = self.attempt.events.only(Notice, Progress)
        last = next((line for line in reversed(lines) if _says_finished(line)), None)
        return None if last is None or self.steps.advance_after(last) else last

    def _add_observed_stall(self) -> None:
        """One nameless process stands for the waiters, because an observer does not say who they are."""
        if not self._observations or self._passed(report := latest_report(self._observations)):
            return
        self.attempt.unnamed.append(waiter := Process())
        self.waiting_signs[waiter].append(report)
        if isinstance(report, OutOfStep):
            waiter.witnessed.append(report)
        else:
            self._list_absentees(report)

    def _passed(self, warning: Event) -> bool:
        """Whether the job went on after a warning of a stall."""
        return self.steps.advance_after(warning) or bool(self.finish and precedes(warning, self.finish))

    def rank(self, rank: int) -> Process:
        if rank not in self.attempt.ranks:
            self.attempt.ranks[rank] = Process(rank)
        return self.attempt.ranks[rank]

    def _global_rank(self, event: Event) -> int | None:
        rank = self.identities.of_speaker(event)
        if rank is not None:
            return rank
        if isinstance(event, Fault) and event.rank is not None:
            return event.rank if event.rank < MAX_RANKS else None
        group_rank = getattr(event, "group_rank", None)
        group_rank = event.speaker.group_rank if group_rank is None else group_rank
        in_default = calls.group_name(event.speaker, self._guids) == DEFAULT_GROUP
        if isinstance(event, Progress) or group_rank is None or group_rank >= MAX_RANKS:
            return None
        if (
            isinstance(event, Fault)
            and not in_default
            and group_rank < self.identities.lowest_rank_in(event.origin.file)
        ):
            return None
        return group_rank if in_default or not self.has_subgroups else None

    def _rank_of_pid(self, event: Exit | Stopped | Fault | Launches) -> int | None:
        if event.pid is None:
            return None
        return self.identities.of_process(event.origin.file, event.speaker.host, event.pid)

    def _line_owner(self, stack: Stack) -> Process | None:
        """A traceback without a prefix belongs to whichever rank its last line names."""
        if stack.kind != "exception" or site_of(stack.frames).is_launcher:
            return None
        for event in self._line:
            if not (type(event) is Fingerprint and event.of_peer) and (rank := self._global_rank(event)) is not None:
                return self.rank(rank)
        if stack.chained and self.attempt.unnamed and self.attempt.unnamed[-1].error:
            return self.attempt.unnamed[-1]
        return self._owner(stack)

    def _owner(self, event: Event) -> Process:
        speaker, ranks = event.speaker, self.attempt.ranks
        rank = speaker.rank
        if rank is None or self.identities.filtered:
            rank = self._global_rank(event)
        if rank is not None:
            process = ranks.get(rank) or self.rank(rank)
        else:
            speaker = self.identities.corrected(event.origin.file, speaker)
            key = _process_key(speaker) or object()
            if key not in self._unnamed:
                self._unnamed[key] = Process(local_rank=speaker.local_rank, host=short_host(speaker.host))
                self.attempt.unnamed.append(self._unnamed[key])
            process = self._unnamed[key]
        if speaker.pid is not None:
            process.pid = speaker.pid
        return process

    def _nccl_call(self, event: NcclCall) -> None:
        self.nccl_calls[self._owner(event), event.comm].append(event)

    def _progress(self, event: Progress) -> None:
        self.attempt.progress.append(event)
        if (rank := self._global_rank(event)) is not None:
            self.rank(rank).progress.append(event)
        elif key := _process_key(self.identities.corrected(event.origin.file, event.speaker)):
            self._nameless_progress[key].append(event)

    @functools.cached_property
    def progress_of_unnamed(self) -> dict[Process, list[Progress]]:
        """For processes that have a pid or a local rank and no global one. Valid once all is folded."""
        return {self._unnamed[key]: lines for key, lines in self._nameless_progress.items() if key in self._unnamed}

    def _issued(self, event: Issued) -> None:
        if event.speaker.rank in (None, event.speaker.group_rank):
            self._owner(event).history.append(calls.from_fingerprint(event, DEFAULT_GROUP))

    def _stopped(self, event: Stopped) -> None:
        if event.was_alive and (rank := self._rank_of_pid(event)) is not None:
            process = self.rank(rank)
            process.stopped = event if event.forced else process.stopped or event

    def _notice(self, event: Notice) -> None:
        if event.kind in _MAY_PASS and self._passed(event):
            return
        self.attempt.notices[event.kind] = event
        if event.kind == "interpreter_exit":
            self._owner(event).left = event

    def _identity(self, event: Identity) -> None:
        if event.kind == "group" and event.rank is not None and event.speaker.group_rank is not None:
            name = calls.group_name(event.speaker, self._guids) or UNKNOWN_GROUP
            self.group_ranks[name][self.rank(event.rank)] = event.speaker.group_rank

    def _dump(self, event: Dump) -> None:
        self.dumps[self._owner(event)] = event

    def _launches(self, event: Launches) -> None:
        rank = self._rank_of_pid(event)
        self.attempt.launches.append((event, None if rank is None else self.rank(rank)))

    def _watchdog(self, event: StuckWork | WorkStatus) -> None:
        speaker = event.speaker
        if speaker.rank is None and _timeout_key(event) in self._known_timeouts:
            return  # what() repeats a timeout without the prefix that says whose it is
        process = self._lent or self._owner(event)
        group = calls.group_name(speaker, self._guids)
        if group is not None and speaker.group_desc:
            self.descs[group] = speaker.group_desc
        if speaker.group_rank is not None and (group is not None or process.rank != speaker.group_rank):
            self.group_ranks[group or UNKNOWN_GROUP][process] = speaker.group_rank
        if type(event) is StuckWork:
            self._stuck_work(process, event, group)
        else:
            self._status(process, cast(WorkStatus, event), group)
        self._last_waiter = process

    def _stuck_work(self, process: Process, event: StuckWork, group: str | None) -> None:
        call = calls.from_watchdog(event, group or UNKNOWN_GROUP)
        if process.waits and (known := calls.same_call(process, call)):
            calls.merge(known, call)
            known.group = group or known.group
        else:
            process.waits.append(call)

    def _status(self, process: Process, event: WorkStatus, group: str | None) -> None:
        call = Call(event, group or UNKNOWN_GROUP, event.seq_num, backend="nccl")
        if known := calls.same_call(process, call):
            known.event = known.event if known.op else event
            known.group = group or known.group
            if known.is_point_to_point:
                return
        else:
            process.waits.append(call)
        # 2.3 leaves the completed counter uninitialised until some work completes.
        sane = event.last_completed < event.seq_num and (event.seq_num == 1 or event.last_completed > 0)
        completed = max(0, event.last_completed) if sane else event.seq_num - 1
        process.counters[group or UNKNOWN_GROUP] = Counters(event, event.last_enqueued, completed)

    def _dump_signal(self, event: DumpSignal) -> None:
        process = self._owner(event)
        process.alive = event
        if event.own_alarm:
            self.waiting_signs[process].append(event)
        enqueued, completed = event.last_enqueued, event.last_completed
        if enqueued is not None and completed is not None and max(enqueued, completed) < 2**62:
            process.counters.setdefault(DEFAULT_GROUP, Counters(event, max(0, enqueued), max(0, completed)))

    def _echo(self, event: Echo) -> None:
        process = self._lent or self._owner(event)
        process.echoes.append(event)
        if event.kind in _SHOWS_WAITING:
            self.waiting_signs[process].append(event)
        elif event.kind == "still_alive":
            process.alive = process.alive or event

    def _out_of_step(self, event: OutOfStep) -> None:
        raised = event in self._line and Stack in map(type, self._line)
        if not raised and (event.kind == "calls_differ" or self._passed(event)):
            return
        process = self._lent or self._owner(event)
        if not self._gave_up(process, event):
            process.witnessed.append(event)
        self.waiting_signs[process].append(event)
        if event.kind == "batches_differ":
            self.attempt.notices["uneven_workload"] = Notice(event.origin, event.speaker, "uneven_workload")

    def _communicator(self, event: Communicator) -> None:
        process = self._owner(event)
        if event.stage == "Init COMPLETE":
            self.communicators[process, event.comm].append(event)
        elif event.stage in ("Destroy COMPLETE", "Abort COMPLETE"):
            self.attempt.closed_communicators = event
        process.gpu = event.gpu if event.gpu is not None else process.gpu
        process.bus_id = event.bus_id or process.bus_id

    def _stack(self, event: Stack) -> None:
        if site_of(event.frames).is_launcher:
            return
        process = self._lent or self._owner(event)
        if event.kind == "collective":
            waiter = process if process.waits else self._last_waiter
            if waiter and waiter.waits:
                waiter.waits[-1].frames = event.frames
        elif event.kind == "crash":
            _keep_crash(process, event)
        elif event.kind == "sample":
            _keep_sample(process, event)
        else:
            self._traceback(process, event)

    def _traceback(self, process: Process, event: Stack) -> None:
        stream = event.origin.file, event.speaker.stream
        if self._in_handler(event):
            self._last_raised[stream] = event, Role.IN_HANDLER, process
            _unseat_error(process, event)
            if before_the_signal(event):
                _keep_sample(process, event)
            return
        role = role_of(event, self._line)
        if event.chained and stream in self._last_raised and self._continues(event, role, *self._last_raised[stream]):
            return
        self._last_raised[stream] = event, role, process
        _unseat_error(process, event)
        if role is Role.INTERRUPT:
            self._interrupt(process, event)
        elif role is Role.WAIT or self._gave_up(process, event):
            self.wait_stacks[process].append(event)
            self.waiting_signs[process].append(self._line[1] if len(self._line) > 1 else event)
        else:
            self._own_error(process, event)

    def _in_handler(self, stack: Stack) -> bool:
        """Whether a signal handler raised this, or raised what it is chained to."""
        if stack.kind != "exception":
            return False
        earlier = self._last_raised.get((stack.origin.file, stack.speaker.stream)) if stack.chained else None
        return before_the_signal(stack) is not None or (earlier is not None and earlier[1] is Role.IN_HANDLER)

    def _continues(self, event: Stack, role: Role, first: Stack, first_role: Role, owner: Process) -> bool:
        """Whether a chained traceback adds nothing to the one that it was raised from."""
        if first_role is not Role.OWN:
            return role is Role.OWN and len(self._line) == 1  # a handler failed, or raised it again in other words
        if event.exception is not None or self.raised.get(owner, [])[-1:] != [first]:
            return False
        # The log is cut before the second error's name. That it was raised shows that the first was not swallowed.
        owner.error, owner.caught = first, [stack for stack in owner.caught if stack is not first]
        return True

    def _interrupt(self, process: Process, event: Stack) -> None:
        if event.exception == "KeyboardInterrupt":
            _keep_sample(process, event)
        # mp.spawn's children get SIGINT when their parent dies, which shows that it was the job that the shell saw end.
        if (line := self.attempt.notices.get("shell_terminated")) and not self.attempt.kills:
            self.attempt.kills.append(Kill(line.origin, line.speaker, "signalled", "SIGTERM"))

    def _own_error(self, process: Process, event: Stack) -> None:
        self.raised[process].append(event)
        if seems_uncaught(event):
            process.error = event
        elif event.exception:
            process.caught.append(event)

    def _gave_up(self, process: Process, event: Event) -> bool:
        """Whatever a rank raises after its own timeout is a consequence."""
        if process.rank is None:
            if any(
                exit.launcher == "other" and exit.origin.file == event.origin.file for exit in self.attempt.exits[:1]
            ):
                return event.speaker.role is None  # a supervisor, after the death of its worker
            return self._last_waiter is not None and self._last_waiter.waits[0].event.origin.file == event.origin.file
        return any(isinstance(wait.event, StuckWork) and wait.event.timed_out for wait in process.waits)

    def _fault(self, event: Fault) -> None:
        process = self._lent
        if event.kind == "checkpoint_failed" and (event.rank or 0) < MAX_RANKS:
            process = self.rank(event.rank or 0)
        if (rank := self._rank_of_pid(event)) is not None:
            process = self.rank(rank)
        process = process or self._owner(event)
        # The machine's own reports stand whenever they were printed.
        if process.rank is None or event.pid is not None or not self._gave_up(process, event):
            process.faults.append(event)

    def _fingerprint(self, event: Fingerprint) -> None:
        if event.of_peer:
            return
        process = self._lent or self._owner(event)
        in_default = event.group_rank in (None, process.rank) and not self.has_subgroups
        call = calls.from_fingerprint(event, DEFAULT_GROUP if in_default else None)
        if calls.same_call(process, call) is None:
            process.waits.append(call)
        for peer in self._line:
            if isinstance(peer, Fingerprint) and peer.of_peer and in_default and (peer.group_rank or 0) < MAX_RANKS:
                self.hearsay.setdefault(peer.group_rank or 0, calls.from_hearsay(peer, call))

    def _absentees(self, event: Absentees | Desync) -> None:
        if isinstance(event, Absentees) and event.by_observer:
            self._observations.append(event)
            return
        process = self._lent or self._owner(event)
        if isinstance(event, Absentees):
            self.waiting_signs[process].append(event)
        if {wait.group for wait in process.waits} == {DEFAULT_GROUP} or not self.has_subgroups:
            self._list_absentees(event)

    def _list_absentees(self, event: Absentees | Desync) -> None:
        if max(event.ranks) < MAX_RANKS:
            self.attempt.absentees.append((event, event.ranks))
            for rank in event.ranks:
                self.rank(rank)

    def _exit(self, event: Exit) -> None:
        self.attempt.exits.append(event)
        identities = self.identities
        ranks = [event.rank]
        if event.task_list:
            ranks = [
                identities.of_task(task, trusted=event.launcher == "mpi") for task in expand_tasks(event.task_list)
            ]
        elif event.rank is None:
            ranks = [self._rank_of_pid(event)]
            if ranks == [None] and event.local_rank is not None:
                ranks = [identities.of_local(event, event.local_rank, event.launcher in ("spawn", "lightning"))]
        for rank in ranks:
            if rank is None or identities.contradicts(event, rank):
                continue
            process = self.rank(rank)
            process.exit = process.exit if process.exit and event.launcher == "summary" else event
            process.pid, process.local_rank = event.pid or process.pid, event.local_rank
            if event.task_list and event.host and "[" not in event.host:
                process.host = short_host(event.host)
        if event.launcher == "lightning" and (parent := identities.of_local(event, 0, presume=True)) is not None:
            self.rank(parent).alive = event  # the node's first process prints this line


def _line_around(events: EventList, index: int) -> tuple[int, int]:
    """The span of the events that share this one's line. All those of a dump or a snapshot do."""
    number, file = events[index].origin.line, events[index].origin.file
    start, end = index, index + 1
    while start and events[start - 1].origin.line == number and events[start - 1].origin.file == file:
        start -= 1
    while end < len(events) and events[end].origin.line == number and events[end].origin.file == file:
        end += 1
    return start, end


def _process_key(speaker: Speaker) -> tuple[object, ...] | None:
    """What tells a process without a global rank from others, if anything does."""
    if speaker.pid is None and speaker.local_rank is None:
        return None
    return short_host(speaker.host), speaker.pid, speaker.local_rank, speaker.task


def _says_finished(line: Event) -> bool:
    if isinstance(line, Progress):
        return line.activity == "finished" and line.epoch is None
    return isinstance(line, Notice) and line.kind == "training_ended"


def _is_main_thread(stack: Stack) -> bool:
    return bool(stack.frames) and not stack.frames[0].file.endswith("threading.py")


def _unseat_error(process: Process, stack: Stack) -> None:
    """An error that another is chained to was caught."""
    if stack.chained and process.error:
        process.caught.append(process.error)
        process.error = None


def _keep_crash(process: Process, stack: Stack) -> None:
    if not (process.error and process.error.frames) and (_is_main_thread(stack) or not stack.frames):
        process.error = stack


def _keep_sample(process: Process, stack: Stack) -> None:
    if _is_main_thread(stack) and not (process.sample and _tells_more(process.sample, stack)):
        process.sample = before_the_signal(stack) or stack


def _tells_more(known: Stack, new: Stack) -> bool:
    """A snapshot shows whether the rank moved, and a single stack does not.

    Of a moving rank's stacks in one look, one inside a collective shows that the whole job moves.
    """
    if known.origin.file != new.origin.file:
        return known.moved is not None and new.moved is None
    return bool(known.moved) and site_of(known.frames).communicates


def _timeout_key(event: StuckWork | WorkStatus) -> object:
    return event.speaker.group_rank, event.seq_num, getattr(event, "ran_ms", None)
