"""What was read, what was not, and which ranks the logs cover."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

from ...events import Dump, Progress
from ...parsing import Digest
from ...reading import Skipped
from ...timeline import Attempt, Process, Ranks, State
from ..wording.phrases import ranks_in_words

_COPY_OF_OUTPUT = re.compile(r"recording_\d+/output_[^/]*$")
"""A job under `run` need not print anything."""
_LISTED = 3


@dataclass(frozen=True)
class Coverage:
    files_read: int
    bytes_read: int
    events_retained: int
    events_omitted: int
    lines_not_understood: int
    not_understood: list[tuple[str, int]]
    """The first few, by file and line."""
    skipped: list[Skipped]
    cut_short: list[Skipped]
    nothing_recognised: list[str]
    world_size: int | None
    ranks_seen: int


def measure(digests: list[Digest], skipped: list[Skipped], attempt: Attempt) -> Coverage:
    read = [digest for digest in digests if not digest.skipped]
    return Coverage(
        files_read=len(read),
        bytes_read=sum(digest.size for digest in read),
        events_retained=sum(len(digest.events) for digest in read),
        events_omitted=sum(map(_omitted, read)),
        lines_not_understood=sum(digest.not_understood for digest in read),
        not_understood=[place for digest in read for place in digest.not_understood_lines][:50],
        skipped=[*skipped, *_with_reasons(digests, attrgetter("skipped"))],
        cut_short=_with_reasons(read, attrgetter("why_incomplete")),
        nothing_recognised=[digest.file for digest in filter(_has_no_events, read)],
        world_size=attempt.world_size if attempt.world_size_known else None,
        ranks_seen=sum(map(_is_seen, attempt.ranks.values())),
    )


def _omitted(digest: Digest) -> int:
    return digest.omitted + sum(event.omitted for event in digest.events[:1] if isinstance(event, Dump))


def _with_reasons(digests: list[Digest], reason_of: Callable[[Digest], str | None]) -> list[Skipped]:
    return [Skipped(digest.file, reason) for digest in digests if (reason := reason_of(digest))]


def _has_no_events(digest: Digest) -> bool:
    return bool(digest.size) and not digest.events


def _is_seen(process: Process) -> bool:
    return process.state is not State.UNSEEN or bool(process.exit)


def is_recognised(digests: list[Digest]) -> bool:
    """Words such as "step 2" turn up in any text, so ordinary output needs a bar or some repetition."""
    counted = 0
    for event in (event for digest in digests for event in digest.events):
        if not isinstance(event, Progress) or event.is_bar:
            return True
        counted += event.step is not None or event.epoch is not None or event.activity in ("scored", "finished")
    return counted >= 3


def coverage_notes(coverage: Coverage, attempt: Attempt, stalled: bool) -> list[str]:
    on_ranks = [*_on_unseen_ranks(attempt), *_on_world_size(attempt)] if stalled and attempt.groups else []
    return [*attempt.losses, *attempt.assumptions, *on_ranks, *_on_files(coverage)]


def _on_unseen_ranks(attempt: Attempt) -> list[str]:
    seen = (rank for rank, process in attempt.ranks.items() if process.state is not State.UNSEEN)
    named = (rank for _, ranks in attempt.absentees for rank in ranks)
    unseen = Ranks.of(range(attempt.world_size)).without([*seen, *named])
    if not unseen or attempt.unnamed:
        return []
    return [f"no report from {ranks_in_words(unseen)} was seen; that output may not have been supplied"]


def _on_world_size(attempt: Attempt) -> list[str]:
    if attempt.world_size_known or attempt.exits:
        return []
    least = max(attempt.world_size, len({process.pid for process in attempt.unnamed if process.sample} - {None}))
    seen = f"at least {least} ranks ran" if least > 1 else "no other rank was seen"
    return [f"the log does not give the world size (--world-size); {seen}"]


def _on_files(coverage: Coverage) -> list[str]:
    notes = []
    if count := coverage.lines_not_understood:
        where = _some([f"{file}:{line}" for file, line in coverage.not_understood], count)
        notes.append(f"{count:,} line{'s' * (count > 1)} looked relevant and could not be read: {where}")
    for label, files in (("skipped", coverage.skipped), ("read only in part", coverage.cut_short)):
        if files:
            notes.append(f"{label}: {_some([f'{file} ({reason})' for file, reason in files[:_LISTED]], len(files))}")
    if files_without := [file for file in coverage.nothing_recognised if not _COPY_OF_OUTPUT.search(file)]:
        may_be_unreadable = " (input is read as UTF-8)" * (not coverage.events_retained)
        notes.append(f"nothing recognised in {_some(files_without, len(files_without))}{may_be_unreadable}")
    return notes


def _some(names: list[str], total: int) -> str:
    return ", ".join(names[:_LISTED]) + (f" and {total - _LISTED:,} more" if total > _LISTED else "")
