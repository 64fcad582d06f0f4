"""Telling silent ranks from unseen ones. A rank is silent only if all that it printed is in the files supplied."""

from ...events import DumpSignal
from ..folding import Folder
from ..model import Attempt, Process, State
from ..runs import Segment
from ..signals import fatal_signal
from .own_files import heard_in_own_files
from .reporters import reporters_by_file
from .shared_files import heard_in_shared_files

_MANY_RANKS = 1024
"""A job whose logs lack more than half its ranks and this many besides was not supplied whole."""


def mark_silent(folder: Folder, segments: list[Segment]) -> None:
    attempt = folder.attempt
    if not _lacks_some_reports(attempt) or attempt.losses or _may_be_anyones_report(folder):
        return
    reporters, dump_was_asked = reporters_by_file(attempt), _dump_was_asked(attempt)
    for rank in heard_in_own_files(folder, segments, reporters) | heard_in_shared_files(folder, segments, reporters):
        process = folder.rank(rank)
        if process.state is State.UNSEEN and not _must_have_spoken(process, dump_was_asked):
            process.state = State.SILENT


def _lacks_some_reports(attempt: Attempt) -> bool:
    seen = sum(process.state is not State.UNSEEN for process in attempt.ranks.values())
    return bool(attempt.groups) and seen < attempt.world_size <= 2 * len(attempt.ranks) + _MANY_RANKS


def _dump_was_asked(attempt: Attempt) -> bool:
    return any(process.waits and type(process.alive) is DumpSignal for process in attempt.ranks.values())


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
