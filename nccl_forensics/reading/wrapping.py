"""Joining the lines that a terminal or a mail client wrapped."""

import itertools
import re
from array import array
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .lines import Lines

_NARROWEST, _WIDEST = 40, 500
_SAMPLE_BYTES = 2**13
_LONGEST_JOINED = 2**16
_LINE_START = re.compile(
    r"\[(?:rank\d|default\d|[IWEF][\d ])|[IWEF]\d{4} |\s\s|File \"|frame #|Traceback |\d{4}-\d\d-"
    r"|(?:DEBUG|INFO|WARNING|ERROR|CRITICAL):\w"
)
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


def unwrapped(blocks: Iterable[Lines]) -> Iterator[Lines]:
    """The first long lines may come late, so a block is examined when it shows a longer one, and at both ends."""
    blocks, widest = iter(blocks), 0
    block = next(blocks, None)
    while block:
        following = next(blocks, None) if widest <= _WIDEST else None
        if widest > _WIDEST:
            yield block
            yield from blocks
            return
        width = max(map(len, block.data[-_SAMPLE_BYTES:].split(b"\n")))
        if (width > widest or not following) and (margin := _margin_of(block.data)):
            yield from _joined(itertools.chain([block], [following] if following else [], blocks), margin)
            return
        yield block
        block, widest = following, max(widest, width)


def _split(data: bytes) -> list[str]:
    text = data.decode(errors="surrogateescape")
    return (text.replace("\r\n", "\n") if "\r" in text else text).removesuffix("\n").split("\n")


def _margin_of(data: bytes) -> _Margin | None:
    lines = _split(data)
    # A word that is longer than a mail's lines is left whole.
    longest = list(itertools.islice((line for line in sorted(lines, key=len, reverse=True) if " " in line.strip()), 3))
    # The third longest, because a title or a sentence around the log may be wider than the wrap.
    width = len(longest[-1]) if longest else 0
    if not _NARROWEST <= width <= _WIDEST or any(len(line) > width + 2 and _LINE_START.match(line) for line in longest):
        return None
    near_margin = {line.translate(_DIGITS) for line in lines if width - 8 <= len(line) <= width}
    full = [line for line in near_margin if len(line) == width]
    mid_word = len(full) > sum(len(line) < width - 1 for line in near_margin)
    if mid_word and any(len(line) > width and _LINE_START.match(line) for line in longest):
        return None
    trimmed = not any(line.endswith(" ") for line in full)
    margin = _Margin(width, mid_word, trimmed) if mid_word else _Margin(width, mid_word)
    return margin if _is_credible(margin, lines) else None


def _is_credible(margin: _Margin, lines: list[str]) -> bool:
    """Lines that are the longest by nature are one message from several ranks. Lines that were cut end anyhow."""
    ends = [lines[index - 1] for index, glue in enumerate(_glues(lines, margin)) if glue is not None]
    if len(ends) >= max(3, len(lines) // 10):
        return True
    full = {end[-6:].translate(_DIGITS) for end in ends if len(end) == margin.width}
    return margin.mid_word and len(full) >= 4


def _glues(lines: list[str], margin: _Margin, above: str = "", begun: str = "") -> Iterator[str | None]:
    """For each line, what joins it to the one above. None where it starts a line of its own."""
    for line in lines:
        glue = margin.glue(above, line) if line else None
        if glue is None or _starts_a_line(line, begun):
            glue, begun = None, line
        yield glue
        above = line


def _starts_a_line(line: str, previous: str) -> bool:
    return bool(_LINE_START.match(line)) or line[:6].translate(_DIGITS) == previous[:6].translate(_DIGITS)


def _joined(blocks: Iterable[Lines], margin: _Margin) -> Iterator[Lines]:
    """The last line of each block waits for the next, which may continue it."""
    joined: list[str] = []
    numbers, above, end = array("Q"), "", b""
    for block in blocks:
        if len(joined) > 1:
            yield Lines(_encode(joined[:-1]) + b"\n", numbers[:-1])
            joined, numbers = joined[-1:], numbers[-1:]
        lines = _split(block.data)
        glues = _glues(lines, margin, above, joined[-1] if joined else "")
        for number, line, glue in zip(block.numbers, lines, glues, strict=False):
            if glue is None or len(joined[-1]) > _LONGEST_JOINED:
                joined.append(line)
                numbers.append(number)
            else:
                joined[-1] += glue + line
        above, end = lines[-1], b"\n" * block.data.endswith(b"\n")
    yield Lines(_encode(joined) + end, numbers)


def _encode(lines: list[str]) -> bytes:
    return "\n".join(lines).encode(errors="surrogateescape")
