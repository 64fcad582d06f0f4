"""The geometry of the pictures. templates/ turns it into SVG."""

import itertools
import math
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from ..diagnosis import Cohort, CohortStack, Diagnosis, GroupPicture
from ..diagnosis.wording import ranks_in_words
from ..events import Frame
from ..events.text import shareable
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
    if attempt.world_size < 2 or verdict.outcome != "failed":
        return None
    shades, hosts = ["unknown"] * attempt.world_size, defaultdict(list)
    for rank, process in attempt.ranks.items():
        if process.state not in ("silent", "unseen"):
            shades[rank] = "waiting" if process.state == "waiting" else "running"
        shades[rank] = "bad host" if process.host in verdict.exclude_hosts else shades[rank]
    for shade, ranks in (("suspect", verdict.suspect_ranks), ("culprit", verdict.culprit_ranks)):
        for rank in ranks:
            shades[rank] = shade
    for rank in range(attempt.world_size):
        hosts[attempt.ranks[rank].host if rank in attempt.ranks else None].append(rank)
    used = [shade for shade in reversed(_SHADES) if shade in set(shades)]
    seen = (
        f"{diagnosis.coverage.ranks_seen:,} of "
        f"{'' if attempt.world_size_known else 'at least '}{len(shades):,} ranks seen."
    )
    if len(hosts) <= _MOST_HOST_BOXES and len(shades) <= _MOST_BOXED_RANKS:
        boxes = [
            HostBox(
                shareable(host or "host not logged"), host in verdict.exclude_hosts, [(r, shades[r]) for r in ranks]
            )
            for host, ranks in hosts.items()
        ]
        return RankMap(used, boxes, {}, [], 0, 0, seen)
    return _grid(shades, used, seen, ", ".join(verdict.culprit_hosts[:4]))


def _grid(shades: list[str], used: list[str], seen: str, culprit_hosts: str) -> RankMap:
    per_cell = math.ceil(len(shades) / _MAP_SIDE**2)
    cells = [max(shades[first : first + per_cell], key=_SHADES.index) for first in range(0, len(shades), per_cell)]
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
