"""The geometry of the pictures. templates/ draws them."""

import itertools
import math
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from ..diagnosis import Cohort, CohortStack, Diagnosis, GroupPicture
from ..diagnosis.wording.phrases import ranks_in_words
from ..events import Frame
from ..events.text import shareable
from ..timeline import Ranks, State
from . import facts

_DIGIT_WIDTH, _LEAST_COLUMN_WIDTH = 8, 46
_MOST_HOST_BOXES, _MOST_BOXED_RANKS = 24, 192
_MAP_SIDE = 128
_MOST_RINGS = 24
_SHADES = ("waiting", "running", "unknown", "bad host", "suspect", "culprit")
"""In a cell that stands for several ranks, the last of these shows."""


class Span(NamedTuple):
    mark: str
    columns: int


class Row(NamedTuple):
    cohort: Cohort
    label: str
    spans: list[Span]
    text: str
    differs: bool


@dataclass
class Chart:
    title: str
    columns: list[tuple[int, int]]
    """The first and last number of each. No row changes its mark within one, so none is left out."""
    width: int
    """Of all columns, in pixels, where there is room."""
    rows: list[Row]
    more_ranks: int
    is_assumed: bool

    @property
    def marks(self) -> set[str]:
        return {span.mark for row in self.rows for span in row.spans}


def chart(picture: GroupPicture) -> Chart:
    cohorts, columns = picture.cohorts, _columns(picture)
    usual = max(cohorts, key=lambda cohort: (cohort.state == "waiting", not cohort.role, len(cohort.ranks)))
    rows = []
    for cohort in cohorts:
        marks = (_mark(cohort, first) for first, _ in columns)
        spans = [Span(mark, len(list(run))) for mark, run in itertools.groupby(marks)]
        text = cohort.call if cohort.call and cohort.state == "waiting" else facts.STATES[cohort.state]
        label = facts.cohort_ranks(cohort)
        label = label if label[-1].isalpha() else f"rank{'s' * (len(cohort.ranks) > 1)} {label}"
        differs = (cohort.op, cohort.numel, cohort.call) != (usual.op, usual.numel, usual.call)
        rows.append(Row(cohort, label, spans, text, differs))
    width = max(_LEAST_COLUMN_WIDTH, _DIGIT_WIDTH * (len(str(columns[-1][1])) + 1)) * len(columns) if columns else 0
    return Chart(picture.title, columns, width, rows, picture.more_ranks, picture.is_assumed)


def _columns(picture: GroupPicture) -> list[tuple[int, int]]:
    stuck = {cohort.seq_num for cohort in picture.cohorts if cohort.seq_num is not None}
    if not stuck:
        return []
    counts = {count for each in picture.cohorts for count in (each.completed, each.enqueued) if count is not None}
    before_all = -picture.offset
    ends = sorted(end for end in {before_all, *stuck, *(number - 1 for number in stuck), *counts} if end >= before_all)
    return [(before + 1, last) for before, last in itertools.pairwise(ends)]


def _mark(cohort: Cohort, number: int) -> str:
    """What these ranks did with one number: done (#), stuck (X), queued (.), never called (-) or unknown (?)."""
    if number == cohort.seq_num:
        return "X"
    is_earlier = cohort.seq_num is not None and number < cohort.seq_num
    if is_earlier if cohort.completed is None else number <= cohort.completed:
        return "#"
    return "?" if is_earlier or cohort.enqueued is None else "." if number <= cohort.enqueued else "-"


class HostBox(NamedTuple):
    name: str
    is_bad: bool
    ranks: list[tuple[int, str]]


@dataclass
class RankMap:
    """Boxes of ranks for a small job. For a large one, a grid in rank order, drawn as runs."""

    key: dict[str, Ranks]
    """The ranks of each shade."""
    seen: str
    boxes: list[HostBox]
    paths: dict[str, str]
    rings: list[tuple[int, int, int]]
    columns: int
    rows: int
    caption: str


def rank_map(diagnosis: Diagnosis) -> RankMap | None:
    attempt, verdict = diagnosis.attempt, diagnosis.verdict
    if attempt.world_size < 2 or verdict.outcome != "failed" or not diagnosis.is_chosen or attempt.twins:
        return None
    shades, size = _shades(diagnosis), attempt.world_size
    key = {shade: Ranks.of(rank for rank, its in shades.items() if its == shade) for shade in reversed(_SHADES)}
    key["unknown"] = Ranks.of(range(size)).without(shades)
    key = {shade: ranks for shade, ranks in key.items() if ranks}
    seen = f"{diagnosis.coverage.ranks_seen:,} of {'' if attempt.world_size_known else 'at least '}{size:,} ranks seen."
    if size <= _MOST_BOXED_RANKS and len(boxes := _host_boxes(diagnosis, shades)) <= _MOST_HOST_BOXES:
        return RankMap(key, seen, boxes, {}, [], 0, 0, "")
    return _grid(shades, size, key, seen, verdict.culprit_hosts)


def _shades(diagnosis: Diagnosis) -> dict[int, str]:
    """Of the ranks that are not unknown."""
    ranks, verdict = diagnosis.attempt.ranks, diagnosis.verdict
    heard = {
        rank: process.state for rank, process in ranks.items() if process.state not in (State.SILENT, State.UNSEEN)
    }
    return (
        {rank: "waiting" if state is State.WAITING else "running" for rank, state in heard.items()}
        | {rank: "bad host" for rank, process in ranks.items() if process.host in verdict.exclude_hosts}
        | dict.fromkeys(verdict.suspect_ranks, "suspect")
        | dict.fromkeys(verdict.culprit_ranks, "culprit")
    )


def _host_boxes(diagnosis: Diagnosis, shades: dict[int, str]) -> list[HostBox]:
    attempt, bad_hosts, hosts = diagnosis.attempt, diagnosis.verdict.exclude_hosts, defaultdict(list)
    for rank in range(attempt.world_size):
        hosts[attempt.ranks[rank].host if rank in attempt.ranks else None].append((rank, shades.get(rank, "unknown")))
    return [HostBox(shareable(host or "host not logged"), host in bad_hosts, ranks) for host, ranks in hosts.items()]


def _cells(shades: dict[int, str], size: int, per_cell: int) -> list[str]:
    known = defaultdict(list)
    for rank, shade in shades.items():
        known[rank // per_cell].append(shade)
    cells = []
    for index, first in enumerate(range(0, size, per_cell)):
        unknown = ["unknown"] * (len(known[index]) < min(per_cell, size - first))
        cells.append(max(known[index] + unknown, key=_SHADES.index))
    return cells


def _grid(shades: dict[int, str], size: int, key: dict[str, Ranks], seen: str, culprit_hosts: list[str]) -> RankMap:
    per_cell = math.ceil(size / _MAP_SIDE**2)
    cells = _cells(shades, size, per_cell)
    columns = _MAP_SIDE * (2 if len(cells) > 4096 else 1) // (1 if len(cells) > 1024 else 2)
    paths: dict[str, list[str]] = defaultdict(list)
    rings = []
    for y, first in enumerate(range(0, len(cells), columns)):
        x = 0
        for shade, run in itertools.groupby(cells[first : first + columns]):
            length = len(list(run))
            paths[shade].append(f"M{x} {y}h{length}v1h-{length}z")
            if shade in ("culprit", "suspect", "bad host"):
                rings.append((x, y, length))
            x += length
    caption = f"In rank order, {columns * per_cell:,} to a row, so a bad host is a dash and a bad GPU slot is stripes."
    caption += f" The ring is on {culprit_hosts[0]}." if len(culprit_hosts) == len(rings) == 1 else ""
    joined = {shade: "".join(parts) for shade, parts in paths.items()}
    # Rings on only some would set those apart.
    rings = rings if len(rings) <= _MOST_RINGS else []
    return RankMap(key, seen, [], joined, rings, columns, math.ceil(len(cells) / columns), caption)


class Branch(NamedTuple):
    label: str
    role: str | None
    frames: tuple[Frame, ...]


def merged_stacks(stacks: list[CohortStack]) -> tuple[tuple[Frame, ...], list[Branch]]:
    """The frames that all cohorts share, and where each goes from there."""
    levels = zip(*(stack.frames for stack in stacks), strict=False)
    shared = sum(1 for _ in itertools.takewhile(lambda level: len(set(level)) == 1, levels)) if len(stacks) > 1 else 0
    branches = [
        Branch(ranks_in_words(s.ranks) if s.ranks else "rank not logged", s.role, s.frames[shared:]) for s in stacks
    ]
    return (stacks[0].frames[:shared] if stacks else ()), branches
