"""Each piece of evidence once, with the lines around it. They are read here, so a report outlives its files."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ..diagnosis import Diagnosis, Evidence
from ..diagnosis.wording.evidence import CITED_CHARACTERS
from ..events.text import shareable
from ..reading import Input, lines_around

_CONTEXT_CHARACTERS, _KEY_CHARACTERS = 240, 900
_MASKED_BYTES = 2**14
_PROBE = 16

Lines = dict[tuple[str, int], bytes]


@dataclass
class Quote:
    text: str
    """The key line. "…" stands for whatever is left out of it."""
    cited: list[Evidence] = field(default_factory=list)
    """All that cites this line. The first gives its place."""
    notes: list[str] = field(default_factory=list)
    before: list[tuple[int, str]] = field(default_factory=list)
    after: list[tuple[int, str]] = field(default_factory=list)


def gather(diagnosis: Diagnosis, inputs: list[Input]) -> list[Quote]:
    """The verdict's evidence, and then the lines that only the pictures' rows rest on."""
    told = [each for each in diagnosis.verdict.evidence if not _is_the_code(each, diagnosis)]
    drawn = [cohort.quote for picture in diagnosis.groups for cohort in picture.cohorts if cohort.quote]
    lines = lines_around(inputs, [(each.file, each.line) for each in [*told, *drawn] if each.line is not None])
    quotes: dict[tuple[str, int | None, str], Quote] = {}
    for evidence in [*told, *drawn]:
        # A dump has no lines, and holds every group's entries, so a place alone does not tell quotes apart.
        text = _key_line(evidence, lines.get((evidence.file, evidence.line or 0), b""))
        quote = quotes.setdefault((evidence.file, evidence.line, text), Quote(text))
        if (evidence in told or not quote.notes) and evidence.note not in quote.notes:
            quote.notes.append(evidence.note)
        quote.cited.append(evidence)
    _add_context(list(quotes.values()), lines)
    return list(quotes.values())


def _is_the_code(evidence: Evidence, diagnosis: Diagnosis) -> bool:
    """The code has a section of its own."""
    code = diagnosis.code
    return code is not None and shareable(evidence.file) == code.file and evidence.line in dict(code.lines)


def _key_line(evidence: Evidence, line: bytes) -> str:
    """The whole line, if the file still has it as it was cited. An export or a wrapped paste may not."""
    head, tail = evidence.text[evidence.focus :][:_PROBE], evidence.text[-_PROBE:]
    for text in _drawn(line):
        if head and (focus := text.find(head)) >= 0 and tail in text:
            start = max(0, min(focus - _KEY_CHARACTERS // 4, len(text) - _KEY_CHARACTERS))
            return "…" * (start > 0) + _cut(text[start:], _KEY_CHARACTERS)
    return evidence.text + "…" * (len(evidence.text) >= CITED_CHARACTERS)


def _add_context(quotes: list[Quote], lines: Lines) -> None:
    """It stops at a line that is shown elsewhere."""
    shown = {(quote.cited[0].file, quote.cited[0].line) for quote in quotes}

    def near(file: str, *numbers: int) -> Iterator[tuple[int, str]]:
        for number in numbers:
            if (file, number) in shown:
                return
            if (file, number) in lines:
                shown.add((file, number))
                yield number, _cut(next(_drawn(lines[file, number])), _CONTEXT_CHARACTERS)

    for quote in quotes:
        if line := quote.cited[0].line:
            quote.before = sorted(near(quote.cited[0].file, line - 1, line - 2))
            quote.after = list(near(quote.cited[0].file, line + 1, line + 2))


def _drawn(line: bytes) -> Iterator[str]:
    """What a terminal showed on this line, the last first. A progress bar draws many times on one."""
    for part in reversed(line.rstrip(b"\r").rsplit(b"\r", 64)):
        yield shareable(part[:_MASKED_BYTES].decode(errors="replace")).rstrip() + "…" * (len(part) > _MASKED_BYTES)


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "…"
