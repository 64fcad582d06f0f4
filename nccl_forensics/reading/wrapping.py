"""Joining the lines that a terminal or a mail client wrapped."""

import itertools
import re
from array import array
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .lines import Lines

_NARROWEST, _WIDEST = 40, 320
_SAMPLE_BYTES = 2**12
_LARGEST_PASTE = 2**16
"""A smaller text may have a long sentence before its log."""
_LONGEST_LOOKED_AT = 8
_LONGEST_JOINED = 2**16
_LINE_START = re.compile(
    r"\[(?:rank\d|default\d|[IWEF][\d ])|[IWEF]\d{4} |File \"|frame #|#\d+ \S+ from|Traceback |\[?\d{4}-\d\d-"
    r"|(?:DEBUG|INFO|WARNING|ERROR|CRITICAL):\w|Exception raised from|terminate called|[\u2500-\u257f]{1,2}[ \u2500]"
)
_LINE_START_IN_MAIL = re.compile(r"\s|[\w.]{0,80}(?:Error|Exception|Warning):(?: |$)|\S{1,200}\.py:\d+: |={8}|-{8}")
"""A mail client drops the space at a break, and keeps words whole."""
_DRAWN_TO_THE_MARGIN = re.compile(r"(?:[\u2500-\u257f]|(?:it/s|s/it|/s)[^\]]{0,80}\]|={8}|-{8})$")
_DIGITS = str.maketrans("123456789", "000000000")


class _Margin(NamedTuple):
    width: int
    mid_word: bool
    """A terminal cuts at the margin even inside a word. A mail client breaks at the last space that fits."""
    trimmed: bool = True
    """A space that fell at the margin was lost."""

    def glue(self, above: str, line: str) -> str | None:
        """What stood between the two, if `line` had no room on the one above."""
        if self.mid_word:
            short = self.width - len(above)
            return " " * short if 0 <= short <= self.trimmed and not _DRAWN_TO_THE_MARGIN.search(above) else None
        fits = len(above) + len(line.split(" ", 1)[0]) < self.width
        if fits or not above or (len(above) > self.width and " " in above.strip()):
            return None
        return "" if above.endswith(" ") else " "

    def continues(self, above: str, line: str, begun: str) -> bool:
        """`begun` is the start of the line that `above` ends."""
        if self.glue(above, line) is None:
            return False
        if _LINE_START.match(line):
            return line[0].isdigit() and above.endswith((" at", " AT", " at ", " AT "))
        if self.mid_word:
            starts = line.startswith("  ") and begun.startswith(("  ", "Traceback"))
        else:
            starts = bool(_LINE_START_IN_MAIL.match(line)) and (not line[0].isalpha() or not above.endswith(":"))
        return not starts and _shape(line) != _shape(begun)


def unwrapped(blocks: Iterable[Lines]) -> Iterator[Lines]:
    """The first long lines may come late, so a block is examined when it shows a longer one, and at both ends."""
    blocks, widest = iter(blocks), 0
    block = next(blocks, None)
    while block:
        following = next(blocks, None)
        width = max(map(len, block.data[-_SAMPLE_BYTES:].split(b"\n"))) if following else widest + 1
        onward = itertools.chain([block], [following] if following else [], blocks)
        if width > widest and len(block.data) > _LARGEST_PASTE and _has_wide_line(block.data):
            yield from onward
            return
        if width > widest and (margin := _margin_of(block.data)):
            yield from _joined(onward, margin)
            return
        yield block
        block, widest = following, max(widest, width)


def _has_wide_line(data: bytes) -> bool:
    """Wider than any terminal, which spares most logs a closer look. A failure's long lines are near the end."""
    end, reach = len(data), _WIDEST + 2
    while end > reach and (first := data.find(b"\n", end - reach, end)) >= 0:
        end = first
    return end > reach and (line := data[end - reach : end]).isascii() and b" " in line.strip()


def _split(data: bytes) -> list[str]:
    text = data.decode(errors="surrogateescape")
    return (text.replace("\r\n", "\n") if "\r" in text else text).removesuffix("\n").split("\n")


def _margin_of(data: bytes) -> _Margin | None:
    in_order = _split(data)
    if len(data) > _LARGEST_PASTE and not _may_be_wrapped(in_order):
        return None
    lines = sorted(in_order, key=len, reverse=True)
    # A word that is longer than a mail's lines is left whole.
    longest = list(itertools.islice((line for line in lines if " " in line.strip()), 3))
    # Not only the longest, because a title or a sentence around the log may be wider than the wrap.
    for width in sorted(set(map(len, longest)), reverse=True):
        for margin in _margins_at(width, in_order) if _NARROWEST <= width <= _WIDEST else ():
            if _is_credible(margin, in_order):
                return margin
        if any(len(line) == width and _LINE_START.match(line) for line in longest):
            break
    return None


def _may_be_wrapped(lines: list[str]) -> bool:
    """A quick look at what follows a few of the longest lines."""
    lengths = list(map(len, lines))
    least = sorted(lengths)[-_LONGEST_LOOKED_AT:][0]
    longest = itertools.compress(itertools.pairwise(lines), map(least.__le__, lengths))
    return any(itertools.starmap(_may_continue, deque(longest, _LONGEST_LOOKED_AT)))


def _may_continue(above: str, line: str) -> bool:
    return bool(line) and not _LINE_START.match(line) and _shape(above) != _shape(line)


def _shape(line: str) -> str:
    return line[:6].translate(_DIGITS)


def _margins_at(width: int, lines: list[str]) -> list[_Margin]:
    """The likelier first. A terminal's lines pile up at the margin, and a mail's spread out before it."""
    shapes = {
        above.translate(_DIGITS)
        for above, line in itertools.pairwise(lines)
        if width - 8 <= len(above) <= width and _may_continue(above, line)
    }
    full = [shape for shape in shapes if len(shape) == width]
    terminal = _Margin(width, mid_word=True, trimmed=not any(shape.endswith(" ") for shape in full))
    mail = _Margin(width, mid_word=False)
    piles_up = len(full) > sum(len(shape) < width - 1 for shape in shapes)
    keeps_words_whole = sum(len(line) > width and " " not in line for line in lines) > 2
    return [terminal, mail] if piles_up and not keeps_words_whole else [mail, terminal]


def _is_credible(margin: _Margin, lines: list[str]) -> bool:
    """Lines that are the longest by nature are one message from several ranks. Lines that were cut end anyhow."""
    shortest = margin.width - 1 if margin.mid_word else margin.width // 2
    pairs = [pair for pair in itertools.pairwise(lines) if len(pair[0]) >= shortest and pair[1]]
    cuts = [(above, line) for above, line in pairs if margin.continues(above, line, above)]
    if len(cuts) < 2:
        return False
    # What also follows a short line is how this log's lines start.
    starts = {_shape(line) for above, line in itertools.pairwise(lines) if len(above) < shortest}
    torn = sum(_is_torn(*cut, margin) and _shape(cut[1]) not in starts for cut in cuts)
    endings = len({above[-6:].translate(_DIGITS) for above, _ in cuts})
    if len(cuts) >= max(3, len(lines) // 10):
        return torn > 0 or endings > 2
    return (endings >= 4 or torn >= 2) if margin.mid_word else (endings >= 8 or (endings >= 3 and torn >= 2))


def _is_torn(above: str, line: str, margin: _Margin) -> bool:
    """Inside brackets, quotes, a list or a word."""
    if above.count("(", 0, -1) > above.count(")") or above.count('"') % 2 or "," in (above[-1], line[0]):
        return True
    return margin.mid_word and line[0].islower() and (above[-1].isalpha() or above[-1] == " ")


def _joined(blocks: Iterable[Lines], margin: _Margin) -> Iterator[Lines]:
    """The last line of each block waits for the next, which may continue it."""
    joined: list[str] = []
    numbers, above, end = array("Q"), "", b""
    for block in blocks:
        if len(joined) > 1:
            yield Lines(_encode(joined[:-1]) + b"\n", numbers[:-1])
            joined, numbers = joined[-1:], numbers[-1:]
        for number, line in zip(block.numbers, _split(block.data), strict=False):
            if above and line and margin.continues(above, line, joined[-1]) and len(joined[-1]) < _LONGEST_JOINED:
                joined[-1] += (margin.glue(above, line) or "") + line
            else:
                joined.append(line)
                numbers.append(number)
            above = line
        end = b"\n" * block.data.endswith(b"\n")
    yield Lines(_encode(joined) + end, numbers)


def _encode(lines: list[str]) -> bytes:
    return "\n".join(lines).encode(errors="surrogateescape")
