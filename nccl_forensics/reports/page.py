"""The report as one HTML file, or as a fragment for a notebook. It needs no network and no script."""

import functools
import os
import zlib
from pathlib import Path
from typing import NamedTuple

import jinja2

from ..diagnosis import Diagnosis, Evidence
from ..diagnosis.wording.phrases import ranks_in_words
from ..events.text import shareable
from ..reading import Input, lines_around
from . import drawings, facts

_CONTEXT_CHARACTERS = 240


class Quote(NamedTuple):
    id: str
    evidence: Evidence
    before: list[tuple[int, str]]
    after: list[tuple[int, str]]


def render(diagnosis: Diagnosis, inputs: list[Input], whole_page: bool = True) -> str:
    # Two reports in one notebook must not share ids.
    prefix = f"nf{zlib.crc32(ascii(diagnosis.verdict).encode()):08x}"
    quotes = _quotes(diagnosis, inputs, prefix)
    shared_frames, branches = drawings.merged_stacks(diagnosis.stacks)
    html = (
        _templates()
        .get_template("page.html" if whole_page else "report.html")
        .render(
            diagnosis=diagnosis,
            verdict=diagnosis.verdict,
            prefix=prefix,
            quotes=quotes,
            charts=[drawings.chart(picture) for picture in diagnosis.groups],
            rank_map=drawings.rank_map(diagnosis),
            shared_frames=shared_frames,
            branches=branches,
        )
    )
    return html.encode("ascii", "xmlcharrefreplace").decode()


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.globals.update(facts=facts, drawings=drawings, place_of=_place)
    environment.filters.update(shareable=shareable, ranks=ranks_in_words, basename=os.path.basename)
    return environment


def _place(evidence: Evidence) -> tuple[str, int | None]:
    return evidence.file, evidence.line


def _quotes(diagnosis: Diagnosis, inputs: list[Input], prefix: str) -> dict[tuple[str, int | None], Quote]:
    marked = [cohort.quote for picture in diagnosis.groups for cohort in picture.cohorts if cohort.quote]
    by_place: dict[tuple[str, int | None], Evidence] = {}
    for evidence in [*diagnosis.verdict.evidence, *marked]:
        by_place.setdefault(_place(evidence), evidence)
    lines = lines_around(inputs, [(file, line) for file, line in by_place if line is not None])

    def near(evidence: Evidence, *offsets: int) -> list[tuple[int, str]]:
        numbers = [evidence.line + offset for offset in offsets] if evidence.line else []
        return [
            (number, _shown(lines[evidence.file, number])) for number in numbers if (evidence.file, number) in lines
        ]

    return {
        place: Quote(f"{prefix}-{index}", each, near(each, -2, -1), near(each, 1, 2))
        for index, (place, each) in enumerate(by_place.items())
    }


def _shown(line: bytes) -> str:
    last_drawn = line.rstrip(b"\r").rpartition(b"\r")[2]
    return shareable(last_drawn[:4096].decode(errors="replace"))[:_CONTEXT_CHARACTERS]
