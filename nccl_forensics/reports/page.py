"""The report as one HTML file, or as a fragment for a notebook. It needs no network and no script."""

import functools
import os
import re
import zlib
from pathlib import Path

import jinja2
from markupsafe import Markup

from ..diagnosis import Diagnosis
from ..diagnosis.wording.phrases import ranks_in_words
from ..events.text import shareable
from ..reading import Input
from . import drawings, facts
from .quotes import Quote, gather

_CODE_SPAN = re.compile(r"(?<![\w`])`([^`]+)`(?!`)")


def render(diagnosis: Diagnosis, inputs: list[Input]) -> str:
    return lay_out(diagnosis, gather(diagnosis, inputs))


def lay_out(diagnosis: Diagnosis, quotes: list[Quote], whole_page: bool = True) -> str:
    # Two reports in one notebook must not share ids.
    prefix = f"nf{zlib.crc32(ascii(diagnosis.verdict).encode()):08x}"
    shared_frames, branches = drawings.merged_stacks(diagnosis.stacks)
    html = (
        _templates()
        .get_template("page.html" if whole_page else "report.html")
        .render(
            diagnosis=diagnosis,
            verdict=diagnosis.verdict,
            culprits=set(diagnosis.verdict.culprit_ranks),
            prefix=prefix,
            quotes=quotes,
            anchors={each: f"{prefix}-{index}" for index, quote in enumerate(quotes) for each in quote.cited},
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
    environment.globals.update(facts=facts, drawings=drawings)
    environment.filters.update(shareable=shareable, ranks=ranks_in_words, basename=os.path.basename, prose=_prose)
    return environment


def _prose(sentence: str) -> Markup:
    """What stands between backticks is set as code. All of it is escaped, because a sentence may quote a log."""
    parts = enumerate(_CODE_SPAN.split(sentence))
    return Markup().join(Markup("<code>{}</code>").format(part) if index % 2 else part for index, part in parts)
