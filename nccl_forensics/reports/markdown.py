"""A report for an issue or a chat: a summary that fits a phone, and the rest folded.

Log text goes in code blocks, or is escaped.
"""

import re
from collections.abc import Iterable, Iterator

from ..diagnosis import Diagnosis
from ..diagnosis.wording import Advice
from ..events.text import shareable
from . import facts, terminal

_IN_THE_SUMMARY = ("cause", "culprit", "suspect", "code")
_QUOTE_WIDTH = 160


def render(diagnosis: Diagnosis) -> str:
    labelled, (first, *further) = facts.headline_facts(diagnosis), diagnosis.advice
    summary = [
        f"**{_escaped(facts.headline(diagnosis))}**",
        _listed(f"{label}: {text}" for label, text in labelled if label in _IN_THE_SUMMARY),
        *_action(first, "**What to do:** "),
    ]
    folds = [
        _folded("The correction", _change(diagnosis)),
        _folded("More to try", [part for advice in further for part in _action(advice)]),
        _folded(
            "Evidence",
            [
                _listed(f"{label}: {text}" for label, text in labelled if label not in _IN_THE_SUMMARY),
                *_evidence(diagnosis),
            ],
        ),
        _folded(
            "Other causes, and notes",
            [_listed(_remarks(diagnosis)), f"More: `nccl-forensics explain {diagnosis.verdict.cause}`"],
        ),
    ]
    return "\n\n".join(filter(None, [*summary, *folds])) + "\n"


def _action(advice: Advice, label: str = "") -> list[str]:
    return [label + _with_its_code(advice.text), _fenced(advice.code.split("\n")) if advice.code else ""]


def _with_its_code(text: str) -> str:
    """Nothing is markup inside a code span."""
    pieces = re.split(r"`([^`]+)`", text)
    return "".join(f"`{piece}`" if index % 2 else _escaped(piece) for index, piece in enumerate(pieces))


def _change(diagnosis: Diagnosis) -> list[str]:
    code = diagnosis.code
    if code and code.patch:
        return [_fenced(code.patch.splitlines(), "diff")]
    return [_fenced(code.corrected.split("\n"), "python")] if code and code.corrected else []


def _evidence(diagnosis: Diagnosis) -> Iterator[str]:
    if diagnosis.groups:
        yield _fenced([text for text, _ in terminal.picture_lines(diagnosis.groups[0], terminal.WIDTH)])
    if evidence := facts.beside_the_code(diagnosis):
        quotes = (
            (f"{facts.where_is(each)}: {each.note}", "    " + facts.trimmed(each, _QUOTE_WIDTH)) for each in evidence
        )
        yield _fenced([line for quote in quotes for line in quote])
    if code := diagnosis.code:
        yield _escaped(f"{code.file}:{code.guilty_line}: {code.note}")
        yield _fenced(
            [text + "  # <- here" * (number == code.guilty_line) for number, text in facts.dedented(code.lines)],
            "python",
        )


def _remarks(diagnosis: Diagnosis) -> list[str]:
    others = (f"also possible: {each.cause}. To tell: {each.check}" for each in diagnosis.alternatives)
    return [*others, *map(facts.wait_in_words, diagnosis.chain), *facts.attempt_lines(diagnosis), *diagnosis.notes]


def _listed(items: Iterable[str]) -> str:
    return "\n".join(f"- {_escaped(item)}" for item in items)


def _folded(title: str, parts: list[str]) -> str:
    body = "\n\n".join(filter(None, parts))
    return body and f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"


def _escaped(text: str) -> str:
    text = re.sub(r"[\\`*\[\]<>&~|$#]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])", r"\\\g<0>", text)
    # Forums turn these into links and mentions even when they are escaped.
    return re.sub(r"(?i)@|:(?=//)|(?<=www)\.|\\#(?=\d)", r"\g<0>&#8203;", text)


def _fenced(lines: list[str], language: str = "text") -> str:
    body = "\n".join(map(shareable, lines))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", body))])
    return f"{fence}{language}\n{body}\n{fence}"
