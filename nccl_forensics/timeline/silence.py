"""Telling silent ranks from unseen ones. A rank is silent only if all that it printed is in the files supplied."""

import re
from collections import Counter, defaultdict

from ..events import Communicator, DumpSignal, Echo, Event, Exit, Fault, Progress, Stack, Stopped, StuckWork, WorkStatus
from .folding import Folder
from .model import Attempt, Process, State
from .runs import Segment
from .signals import fatal_signal

_MANY_RANKS = 1024
"""A job whose logs lack more than half its ranks and this many besides was not supplied whole."""


def mark_silent(folder: Folder, segments: list[Segment]) -> None:
    attempt = folder.attempt
    all_seen = sum(process.state is not State.UNSEEN for process in attempt.ranks.values()) >= attempt.world_size
    far_too_few = attempt.world_size > 2 * len(attempt.ranks) + _MANY_RANKS
    if attempt.losses or not attempt.groups or all_seen or far_too_few or _may_be_anyones_report(folder):
        return
    waiters = [process for process in attempt.ranks.values() if process.waits]
    reporters: dict[str, list[Process]] = defaultdict(list)
    for process in waiters:
        if (origin := process.wait.event.origin).line is not None:
            reporters[origin.file].append(process)
    dump_was_asked = any(type(process.alive) is DumpSignal for process in waiters)
    for rank in _in_own_file(folder, segments, reporters) | _in_shared_file(folder, segments, reporters):
        process = folder.rank(rank)
        if process.state is State.UNSEEN and not _must_have_spoken(process, dump_was_asked):
            process.state = State.SILENT


def _may_be_anyones_report(folder: Folder) -> bool:
    """Whether a line that was not read has lost its rank. One that repeats another's report has none to lose."""
    nameless = (echo for echo in folder.attempt.unread if folder.identities.of_speaker(echo) is None)
    return any(echo.speaker.group_id is None for echo in nameless)


def _must_have_spoken(process: Process, dump_was_asked: bool) -> bool:
    """An abort is how a waiter ends, and a live rank answers the dump signal wherever it stands."""
    signal = fatal_signal(process.exit)
    lived = process.stopped is not None or signal == 15
    if signal == 6 or process.echo("unread"):
        return True
    return dump_was_asked and lived and type(process.alive) is not DumpSignal


def _kind(file: str) -> str:
    return re.sub(r"\d+", "", file)


def _in_own_file(folder: Folder, segments: list[Segment], reporters: dict[str, list[Process]]) -> set[int]:
    """A file that was cut between two lines looks whole, so any sign that files were cut counts against them all."""
    file_ranks = folder.identities.ties.file_ranks
    if not file_ranks or any(map(_is_cut, segments)):
        return set()
    waiters = [process for each in reporters.values() for process in each]
    some_stop_in_mid_report = len({process.echo("going_down") is None for process in waiters}) > 1
    kinds = set(map(_kind, reporters))
    heard = set()
    for segment in segments:
        digest, file = segment.digest, segment.digest.file
        whole = not (digest.has_gaps or digest.cut_short or (digest.ends_mid_line and not digest.events))
        if not (file in file_ranks and _kind(file) in kinds and whole):
            continue
        process = folder.rank(file_ranks[file])
        may_stop_before_its_report = some_stop_in_mid_report and not process.exit
        if process.state is State.UNSEEN and not may_stop_before_its_report and not _stops_early(process, waiters):
            heard.add(file_ranks[file])
    return heard


def _is_cut(segment: Segment) -> bool:
    digest, events = segment.digest, segment.events
    last = digest.events[-1] if digest.events else None
    if last is None or last.origin.line is None:
        return False  # no log
    frozen_bar = type(last) is Progress and last.ends_file
    launchers = {exit.launcher for exit in events.only(Exit)}
    lacks_summary = "torchrun" in launchers and "summary" not in launchers and events[-1] is last
    return bool(digest.cut_short) or (digest.ends_mid_line and not frozen_bar) or lacks_summary


def _steps(process: Process) -> set[tuple[int, int]]:
    return {(line.epoch or 0, line.step) for line in process.progress if line.step is not None and not line.is_bar}


def _stops_early(process: Process, waiters: list[Process]) -> bool:
    """The others cannot take many steps without it, so a file that lacks those steps has lost its end."""
    last = max(_steps(process), default=None)
    return last is not None and all(sum(step > last for step in _steps(each)) > 1 for each in waiters[:8])


def _in_shared_file(folder: Folder, segments: list[Segment], reporters: dict[str, list[Process]]) -> set[int]:
    """Ranks whose neighbours report in a file that goes on past their reports."""
    attempt, identities = folder.attempt, folder.identities
    ranks_in = {file: [process.rank or 0 for process in each] for file, each in reporters.items()}
    span = identities.world.ranks_per_node or max((max(each) - min(each) + 1 for each in ranks_in.values()), default=1)
    logs_of_kind = Counter(_kind(segment.digest.file) for segment in segments)
    shown = max(identities.world.ranks_shown, max(attempt.ranks, default=0) + 1)
    heard: set[int] = set()
    for segment in segments:
        digest, file = segment.digest, segment.digest.file
        if digest.cut_short or digest.has_gaps or file in identities.ties.file_ranks or file not in reporters:
            continue
        last_report = max(process.wait.event.origin.line or 0 for process in reporters[file])
        if _starts_late(segment) or not any(_follows_reports(event, last_report) for event in reversed(segment.events)):
            continue
        if len(reporters) == 1 and logs_of_kind[_kind(file)] == 1 and not _is_one_nodes_share(attempt, segment):
            heard.update(range(shown))
        elif span > 1:
            first, last = min(ranks_in[file]) // span * span, (max(ranks_in[file]) // span + 1) * span
            heard.update(range(first, min(shown, last)))
    return heard


def _is_one_nodes_share(attempt: Attempt, segment: Segment) -> bool:
    """Whether ranks that certainly printed something printed it elsewhere."""
    started = {event.comm_rank for event in segment.events.only(Communicator) if event.nranks == attempt.world_size}
    if 1 < len(started) < attempt.world_size:
        return True
    speakers = {event.speaker.rank for event in segment.events}
    # A launcher that stops its workers names each. Half the job cannot have left cleanly and without a word.
    stopped = segment.events.only(Stopped)
    failed = [exit for exit in segment.events.only(Exit) if exit.launcher == "summary" and exit.exit_code != -15]
    if stopped and 2 * max(len(stopped) + max(1, len(failed)), len(speakers - {None})) <= attempt.world_size:
        return True
    return any(process.has_dump and process.waits and rank not in speakers for rank, process in attempt.ranks.items())


def _starts_late(segment: Segment) -> bool:
    """Whether the log begins inside the ranks' reports, as the output of `tail` may."""
    return any(
        type(first) is WorkStatus or (type(first) is Echo and first.kind == "going_down") or _is_repeat(first)
        for first in segment.events[:1]
    )


def _is_repeat(event: Event) -> bool:
    """What an aborting process says of its timeout names the group, and has no rank before it."""
    return type(event) is StuckWork and event.speaker.rank is None and event.speaker.group_id is not None


def _follows_reports(event: Event, last_report: int) -> bool:
    """Shows that the log was not cut while the ranks were still reporting."""
    if (event.origin.line or 0) <= last_report:
        return False
    if isinstance(event, Echo):
        return event.kind in ("going_down", "aborted")
    if isinstance(event, Stack) and event.kind == "collective":
        return False  # it is part of the report
    return _is_repeat(event) or isinstance(event, (Exit, Stopped, Stack, Fault))
