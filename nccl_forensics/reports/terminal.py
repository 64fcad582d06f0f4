"""The report for a terminal: the verdict first and the next action last. It reads the same without colour."""

import itertools
import textwrap
from collections.abc import Iterator

from ..diagnosis import Diagnosis, GroupPicture
from ..events.text import shareable
from . import facts
from .tables import Line, table_lines

WIDTH, MAX_WIDTH = 80, 100
_DIFF_STYLES = {"+": "green", "-": "red"}
_BLANK = ("", "")
_ROLE_STYLES = {"culprit": "bold red", "suspect": "yellow", None: ""}


def render(diagnosis: Diagnosis, width: int = WIDTH) -> str:
    return "".join(f"{text}\n" for text, _ in lines(diagnosis, width))


def lines(diagnosis: Diagnosis, width: int = WIDTH) -> Iterator[Line]:
    width = max(60, min(width, MAX_WIDTH))
    sections = [
        _wrapped(facts.headline(diagnosis), width, style="bold"),
        [line for label, text in facts.headline_facts(diagnosis) for line in _wrapped(text, width, f"  {label:<11}")],
        *(picture_lines(picture, width) for picture in diagnosis.groups),
        _titled(
            "Chain of waits",
            [line for wait in diagnosis.chain for line in _wrapped(facts.wait_in_words(wait), width, "  - ")],
        ),
        _titled("Evidence", list(_evidence(diagnosis, width))),
        _titled("The code", list(_code(diagnosis, width))),
        _titled("Also possible", list(_alternatives(diagnosis, width))),
        _titled("Runs", [line for text in facts.attempt_lines(diagnosis) for line in _wrapped(text, width, "  - ")]),
        _titled("Notes", [line for note in diagnosis.notes for line in _wrapped(note, width, "  - ")]),
        _titled(
            f"What to do (more: nccl-forensics explain {diagnosis.verdict.cause})", list(_advice(diagnosis, width))
        ),
    ]
    for index, section in enumerate(filter(None, sections)):
        yield from [_BLANK] * (index > 0) + section


def _wrapped(text: str, width: int, first: str = "", rest: str | None = None, style: str = "") -> list[Line]:
    rest = " " * len(first) if rest is None else rest
    wrapped = textwrap.wrap(text, width, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False)
    return [(line, style) for line in wrapped]


def _path_line(file: str) -> Line:
    """Never wrapped, so that it can be copied or clicked."""
    return f"  --> {shareable(file)}", "cyan"


def _titled(title: str, body: list[Line]) -> list[Line]:
    return [(title, "bold"), *body] if body else []


def picture_lines(picture: GroupPicture, width: int) -> list[Line]:
    cohorts = picture.cohorts
    numbered = any(cohort.seq_num is not None for cohort in cohorts)
    marks = ["<- " + cohort.role if cohort.role else "" for cohort in cohorts]
    if numbered:
        columns = facts.columns_of(cohorts)
        table = [["rank", "done", "stuck at", "queued", _axis(columns), ""]]
        table += [
            [
                facts.cohort_ranks(c),
                _number(c.completed),
                facts.cohort_call(c),
                _number(c.enqueued),
                " ".join(facts.mark(c, number) for number in columns),
                mark,
            ]
            for c, mark in zip(cohorts, marks, strict=True)
        ]
    else:
        table = [["rank", "where it was", ""]]
        table += [[facts.cohort_ranks(c), facts.cohort_call(c), mark] for c, mark in zip(cohorts, marks, strict=True)]
    styles = ["dim", *(_ROLE_STYLES[cohort.role] for cohort in cohorts)]
    if numbered and any(len(text) > width for text, _ in table_lines(table, styles)):
        table = [[*row[:4], row[5]] for row in table]  # wide numbers cost the strip its place
    rows = list(table_lines(table, styles, width, wraps=2 if numbered else 1))
    if picture.more_ranks:
        rows.append((f"  and {picture.more_ranks:,} more ranks", ""))
    if len(table[0]) == 6:
        used = "".join(row[4] for row in table[1:])
        rows += _wrapped(
            "   ".join(f"{mark} {text}" for mark, text in facts.MARKS.items() if mark in used), width, "  ", style="dim"
        )
    return _titled(picture.title[0].upper() + picture.title[1:], rows)


def _number(value: int | None) -> str:
    return "?" if value is None else str(value)


def _axis(columns: list[int | None]) -> str:
    first, last = str(columns[0]), str(columns[-1])
    room = 2 * len(columns) - 1 - len(first)
    return first + last.rjust(room) if room > len(last) else first


def _evidence(diagnosis: Diagnosis, width: int) -> Iterator[Line]:
    evidence = facts.beside_the_code(diagnosis)
    digits = max((len(str(each.line or "")) for each in evidence), default=0) + 3
    for file, quotes in itertools.groupby(evidence, key=lambda each: each.file):
        yield _path_line(file)
        for quote in quotes:
            margin = " " * digits + " | "
            text = facts.trimmed(quote, 2 * (width - len(margin)) - 12)
            yield from _wrapped(text, width, f"{quote.line or '':>{digits}} | ", margin, "dim")
            yield from _wrapped(quote.note, width, " " * digits + " = ")


def _code(diagnosis: Diagnosis, width: int) -> Iterator[Line]:
    if not (code := diagnosis.code):
        return
    yield _path_line(code.file)
    digits = len(str(code.lines[-1][0])) + 1
    for number, text in facts.dedented(code.lines):
        guilty = number == code.guilty_line
        yield f"  {'>' if guilty else ' '}{number:>{digits}} | {text}"[:width].rstrip(), "bold red" if guilty else ""
    yield from _wrapped(code.note, width, " " * (digits + 3) + " = ")
    if code.patch:  # not indented, so that it can be copied into `git apply`
        yield "  Corrected:", ""
        yield from ((line, _DIFF_STYLES.get(line[:1], "")) for line in code.patch.splitlines())
    elif code.corrected:
        yield "  Corrected:", ""
        yield from (("      " + shareable(line), "cyan") for line in code.corrected.split("\n"))


def _alternatives(diagnosis: Diagnosis, width: int) -> Iterator[Line]:
    for each in diagnosis.alternatives:
        but = f"; but {each.against[0]}" if each.against else ""
        yield from _wrapped(f"{each.cause}: {each.meaning}{but}", width, "  - ")
        yield from _wrapped(f"To tell: {each.check}", width, "    ", style="dim")


def _advice(diagnosis: Diagnosis, width: int) -> Iterator[Line]:
    for number, advice in enumerate(diagnosis.advice, 1):
        label = f"  {number}. " if len(diagnosis.advice) > 1 else "  "
        yield from _wrapped(advice.text, width, label, style="bold green" if number == 1 else "")
        if advice.code:
            yield from (("      " + shareable(line), "cyan") for line in advice.code.split("\n"))
