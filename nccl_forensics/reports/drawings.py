"""The geometry of the pictures. templates/ turns it into SVG."""

import itertools
import math
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from ..diagnosis import Cohort, CohortStack, Diagnosis, GroupPicture
from ..diagnosis.wording.phrases import ranks_in_words
from ..events import Frame
from ..events.text import shareable
from ..timeline import State
from . import facts

LABEL_WIDTH, COLUMN_WIDTH, ROW_HEIGHT, TEXT_WIDTH = 130, 44, 32, 470
_LONGEST_TEXT = 64
_MOST_HOST_BOXES, _MOST_BOXED_RANKS = 24, 192
_MAP_SIDE = 128
_MOST_RINGS = 24
_SHADES = ("waiting", "running", "unknown", "bad host", "suspect", "culprit")
"""In a cell that stands for several ranks, the last of these shows."""


class Span(NamedTuple):
    mark: str
    x: int
    width: int


class Row(NamedTuple):
    cohort: Cohort
    label: str
    spans: list[Span]
    text: str
    differs: bool


@dataclass
class Chart:
    title: str
    ticks: list[tuple[int, str]]
    rule_x: int | None
    """The first stuck SeqNum."""
    rows: list[Row]
    text_x: int
    more_ranks: int


def chart(picture: GroupPicture) -> Chart:
    cohorts = picture.cohorts
    stuck = [cohort.seq_num for cohort in cohorts if cohort.seq_num is not None]
    columns = facts.columns_of(cohorts) if stuck else []
    xs = [LABEL_WIDTH + COLUMN_WIDTH * index for index in range(len(columns))]
    ticks = []
    for index, (x, number) in enumerate(zip(xs, columns, strict=True)):
        if number is None:
            ticks.append((x + COLUMN_WIDTH // 2, f"+{(columns[index + 1] or 0) - (columns[index - 1] or 0) - 1:,}"))
        elif (
            number < 10_000 or number == min(stuck) or (index == len(columns) - 1 and columns[index - 1] != min(stuck))
        ):
            ticks.append((x + COLUMN_WIDTH // 2, str(number)))
    usual = max(cohorts, key=lambda cohort: (cohort.state == "waiting", not cohort.role, len(cohort.ranks)))
    rows = []
    for cohort in cohorts:
        marks = [facts.mark(cohort, number) for number in columns] or ["X" if cohort.state == "waiting" else "?"]
        # A gap takes the mark of what follows it, so that a bar runs through.
        marks = [_through_gap(marks[index + 1]) if mark == "~" else mark for index, mark in enumerate(marks)]
        spans, x = [], LABEL_WIDTH
        for mark, run in itertools.groupby(marks):
            spans.append(Span(mark, x, width := COLUMN_WIDTH * len(list(run))))
            x += width
        text = cohort.call if cohort.call and cohort.state == "waiting" else facts.STATES[cohort.state]
        text = text if len(text) <= _LONGEST_TEXT else re.sub(r" in \S+ \(", " (", text)
        text = text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 1] + "…"
        label = facts.cohort_ranks(cohort)
        label = label if label[-1].isalpha() else f"rank{'s' * (len(cohort.ranks) > 1)} {label}"
        rows.append(
            Row(
                cohort,
                label,
                spans,
                text,
                (cohort.op, cohort.numel, cohort.call) != (usual.op, usual.numel, usual.call),
            )
        )
    rule_x = xs[columns.index(min(stuck))] if stuck else None
    return Chart(
        picture.title, ticks, rule_x, rows, LABEL_WIDTH + COLUMN_WIDTH * max(1, len(columns)) + 10, picture.more_ranks
    )


def _through_gap(following: str) -> str:
    return "#" if following == "X" else following


class HostBox(NamedTuple):
    name: str
    is_bad: bool
    ranks: list[tuple[int, str]]


@dataclass
class RankMap:
    """Boxes of ranks for a small job. For a large one, a grid in rank order, drawn as runs."""

    shades: list[str]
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
    present = {*shades.values(), *["unknown"] * (len(shades) < size)}
    used = [shade for shade in reversed(_SHADES) if shade in present]
    seen = f"{diagnosis.coverage.ranks_seen:,} of {'' if attempt.world_size_known else 'at least '}{size:,} ranks seen."
    if size <= _MOST_BOXED_RANKS and len(boxes := _host_boxes(diagnosis, shades)) <= _MOST_HOST_BOXES:
        return RankMap(used, boxes, {}, [], 0, 0, seen)
    return _grid(shades, size, used, seen, ", ".join(verdict.culprit_hosts[:4]))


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


def _grid(shades: dict[int, str], size: int, used: list[str], seen: str, culprit_hosts: str) -> RankMap:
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
    caption = (
        f"In rank order, {columns * per_cell:,} to a row, so a bad host is a dash and a bad GPU slot is stripes. {seen}"
    )
    caption += f" The ring is on {culprit_hosts}." if culprit_hosts and len(rings) == 1 else ""
    joined = {shade: "".join(parts) for shade, parts in paths.items()}
    return RankMap(used, [], joined, rings[:_MOST_RINGS], columns, math.ceil(len(cells) / columns), caption)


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
