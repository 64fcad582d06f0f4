"""Ranks that have a file to themselves, which holds all that they printed."""

from ...events import Exit, Progress
from ...parsing import Digest
from ..folding import Folder
from ..model import Process, State
from ..runs import Segment
from .reporters import Reporters, kind_of


def heard_in_own_files(folder: Folder, segments: list[Segment], reporters: Reporters) -> set[int]:
    """A file that was cut between two lines looks whole, so any sign that files were cut counts against them all."""
    file_ranks = folder.identities.ties.file_ranks
    if not file_ranks or any(map(_is_cut, segments)):
        return set()
    kinds = set(map(kind_of, reporters))
    files = [segment.digest.file for segment in segments if _is_whole(segment.digest)]
    ranks = [file_ranks[file] for file in files if file in file_ranks and kind_of(file) in kinds]
    return _heard_to_the_end(folder, ranks, reporters)


def _is_whole(digest: Digest) -> bool:
    return not (digest.has_gaps or digest.cut_short or (digest.ends_mid_line and not digest.events))


def _heard_to_the_end(folder: Folder, ranks: list[int], reporters: Reporters) -> set[int]:
    waiters = [process for each in reporters.values() for process in each]
    unseen = [rank for rank in ranks if folder.rank(rank).state is State.UNSEEN]
    if _some_stop_in_mid_report(waiters):
        unseen = [rank for rank in unseen if folder.rank(rank).exit]
    return {rank for rank in unseen if not _stops_early(folder.rank(rank), waiters)}


def _some_stop_in_mid_report(waiters: list[Process]) -> bool:
    """Then another rank's file may stop before its report."""
    return len({process.echo("going_down") is None for process in waiters}) > 1


def _is_cut(segment: Segment) -> bool:
    digest = segment.digest
    if not digest.events or (last := digest.events[-1]).origin.line is None:
        return False  # no log
    frozen_bar = type(last) is Progress and last.ends_file
    return bool(digest.cut_short) or (digest.ends_mid_line and not frozen_bar) or _lacks_its_summary(segment)


def _lacks_its_summary(segment: Segment) -> bool:
    launchers = {exit.launcher for exit in segment.events.only(Exit)}
    return "torchrun" in launchers and "summary" not in launchers and segment.events[-1] is segment.digest.events[-1]


def _steps(process: Process) -> set[tuple[int, int]]:
    return {(line.epoch or 0, line.step) for line in process.progress if line.step is not None and not line.is_bar}


def _stops_early(process: Process, waiters: list[Process]) -> bool:
    """The others cannot take many steps without it, so a file that lacks those steps has lost its end."""
    last = max(_steps(process), default=None)
    return last is not None and all(sum(step > last for step in _steps(each)) > 1 for each in waiters[:8])
