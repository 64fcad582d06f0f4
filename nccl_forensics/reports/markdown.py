"""A report short enough for an issue, a forum or a chat. Log text goes in code blocks, or is escaped."""

import re

from ..diagnosis import Diagnosis
from ..events.text import shareable
from . import facts, terminal

_QUOTES = 4
_QUOTE_WIDTH = 160


def render(diagnosis: Diagnosis) -> str:
    verdict = diagnosis.verdict
    parts = [
        f"**{_escaped(facts.headline(diagnosis))}**",
        "\n".join(f"- {label}: {_escaped(text)}" for label, text in facts.headline_facts(diagnosis)),
    ]
    if diagnosis.groups:
        parts.append(_fenced([text for text, _ in terminal.picture_lines(diagnosis.groups[0], terminal.WIDTH)]))
    if verdict.evidence:
        quotes = (
            line
            for quote in verdict.evidence[:_QUOTES]
            for line in (f"{facts.where_is(quote)}: {quote.note}", "    " + facts.trimmed(quote, _QUOTE_WIDTH))
        )
        parts.append(_fenced(list(quotes)))
    if code := diagnosis.code:
        marked = [text + "  # <- here" * (number == code.guilty_line) for number, text in facts.dedented(code.lines)]
        parts.append(_fenced(marked, "python"))
        parts.append(_fenced(code.patch.splitlines(), "diff") if code.patch else "")
    remarks = [*map(facts.wait_in_words, diagnosis.chain[:4]), *facts.attempt_lines(diagnosis), *diagnosis.notes]
    remarks[:0] = [f"also possible: {each.cause}. To tell: {each.check}" for each in diagnosis.alternatives]
    parts.append("\n".join(f"- {_escaped(remark)}" for remark in remarks))
    for advice in diagnosis.advice:
        parts.append(("**What to do:** " if advice is diagnosis.advice[0] else "") + _escaped(advice.text))
        parts.append(_fenced(advice.code.split("\n")) if advice.code else "")
    return "\n\n".join(filter(None, parts)) + "\n"


def _escaped(text: str) -> str:
    text = re.sub(r"[\\`*\[\]<>&~|$#]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])", r"\\\g<0>", text)
    # Forums turn these into links and mentions even when they are escaped.
    return re.sub(r"(?i)@|:(?=//)|(?<=www)\.|\\#(?=\d)", r"\g<0>&#8203;", text)


def _fenced(lines: list[str], language: str = "text") -> str:
    body = "\n".join(map(shareable, lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", body))])
    return f"{fence}{language}\n{body}\n{fence}"
