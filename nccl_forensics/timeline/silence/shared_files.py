"""Ranks whose neighbours report in a file that goes on past their reports."""

from collections import Counter

from ...events import Communicator, Echo, Event, Exit, Fault, Stack, Stopped, StuckWork, WorkStatus
from ..folding import Folder
from ..model import Attempt, Process
from ..runs import Segment
from .reporters import Reporters, kind_of


def heard_in_shared_files(folder: Folder, segments: list[Segment], reporters: Reporters) -> set[int]:
    world = folder.identities.world
    spans = {file: _span(each) for file, each in reporters.items()}
    node_size = world.ranks_per_node or max(map(len, spans.values()), default=1)
    shown = max(world.ranks_shown, max(folder.attempt.ranks, default=0) + 1)
    heard: set[int] = set()
    for segment in _whole_shared_logs(folder, segments, reporters):
        if len(reporters) == 1 and _is_the_whole_jobs(folder.attempt, segment, segments):
            heard.update(range(shown))
        elif node_size > 1:
            heard.update(_whole_nodes(spans[segment.digest.file], node_size, shown))
    return heard


def _span(processes: list[Process]) -> range:
    ranks = [process.rank or 0 for process in processes]
    return range(min(ranks), max(ranks) + 1)


def _whole_nodes(ranks: range, node_size: int, world_size: int) -> range:
    return range(ranks[0] // node_size * node_size, min(world_size, (ranks[-1] // node_size + 1) * node_size))


def _whole_shared_logs(folder: Folder, segments: list[Segment], reporters: Reporters) -> list[Segment]:
    shared = reporters.keys() - folder.identities.ties.file_ranks.keys()
    return [each for each in segments if each.digest.file in shared and _holds_all(each, reporters[each.digest.file])]


def _holds_all(segment: Segment, reporters: list[Process]) -> bool:
    if segment.digest.cut_short or segment.digest.has_gaps or _starts_late(segment):
        return False
    last_report = max(process.wait.event.origin.line or 0 for process in reporters)
    return any(_follows_reports(event, last_report) for event in reversed(segment.events))


def _is_the_whole_jobs(attempt: Attempt, segment: Segment, segments: list[Segment]) -> bool:
    kinds = Counter(kind_of(each.digest.file) for each in segments)
    return kinds[kind_of(segment.digest.file)] == 1 and not _is_one_nodes_share(attempt, segment)


def _is_one_nodes_share(attempt: Attempt, segment: Segment) -> bool:
    """Whether ranks that certainly printed something printed it elsewhere."""
    speakers = {event.speaker.rank for event in segment.events}
    if _only_some_start(attempt, segment) or _few_are_stopped(attempt, segment, len(speakers - {None})):
        return True
    return any(process.has_dump and process.waits and rank not in speakers for rank, process in attempt.ranks.items())


def _only_some_start(attempt: Attempt, segment: Segment) -> bool:
    started = {event.comm_rank for event in segment.events.only(Communicator) if event.nranks == attempt.world_size}
    return 1 < len(started) < attempt.world_size


def _few_are_stopped(attempt: Attempt, segment: Segment, speakers: int) -> bool:
    """A launcher that stops its workers names each. Half the job cannot have left cleanly and without a word."""
    stopped = len(segment.events.only(Stopped))
    failed = sum(exit.launcher == "summary" and exit.exit_code != -15 for exit in segment.events.only(Exit))
    return stopped > 0 and 2 * max(stopped + max(1, failed), speakers) <= attempt.world_size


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
