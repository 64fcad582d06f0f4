"""Undoing what terminals, forums, editors and `grep` add to a log's lines."""

import itertools
import re
from collections.abc import Iterable, Iterator

from .lines import Lines
from .run_together import parted
from .wrapping import unwrapped

_PUNCTUATION = {
    "\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u00a0": " ", "\ufeff": "", "\u200b": "",
    "\u2013 Process": "-- Process",
}  # fmt: skip
_ESCAPES = {b"#015": b"\r", b"#011": b"\t", b"&quot;": b'"', b"&lt;": b"<", b"&gt;": b">", b"&#39;": b"'"}
_REPLACEMENTS = {old.encode(): new.encode() for old, new in _PUNCTUATION.items()} | _ESCAPES
_COLOUR = re.compile(rb"\x1b\[[0-9;?]{0,32}[A-Za-z]")
_SPELT_OUT_COLOUR = re.compile(rb"(?:ESC|#033|\^\[|\\x1b|\\u001b|\\033)?\[[0-9;]{1,16}m")
_QUOTE_MARKS = re.compile(rb"^(?:> ?)+", re.MULTILINE)
_MARKDOWN_ESCAPE = re.compile(rb"\\([!-/:-@\[-`{-~])")
# From grep -n, whose context has a dash; from cat -n and nl; and from less -N, editors and bat.
_LINE_NUMBER = re.compile(rb"^(?:(\d{1,12})[:-]| {0,12}(\d{1,9})(?:\t|(?: {1,3}(?:\||\xe2\x94\x82))?(?: |$)))", re.M)
_TASK_LABEL = re.compile(rb"\d+: (?! *\d+:(?: |$))")
_LARGEST_PASTE = 2**16
"""Larger than forums and issue trackers accept."""
_SAMPLE_BYTES = 2**14
_END_BYTES = 2048


def tidy(blocks: Iterable[Lines], is_small: bool) -> Iterator[Lines]:
    """Of a large log only the start is searched for most of this, which would otherwise cost more than reading it."""
    blocks = unwrapped(_cleaned(blocks, is_small))
    return map(parted, blocks) if is_small else blocks


def _cleaned(blocks: Iterable[Lines], is_small: bool) -> Iterator[Lines]:
    replacements, is_quoted, is_numbered = None, False, None
    for data, numbers in blocks:
        ends_line = data.endswith(b"\n")
        data = _COLOUR.sub(b"", data) if b"\x1b" in data else data
        data = _without_markdown_escapes(data)
        if is_small or replacements is None:
            replacements = _replacements(data, is_small)
            is_quoted = data.startswith(b">") or data.find(b"\n>", 0, 4096) >= 0
        for old, new in replacements.items():
            data = data.replace(old, new)
        if is_small and len(data) <= _LARGEST_PASTE and b"[0m" in data:
            data = _SPELT_OUT_COLOUR.sub(b"", data)
        if is_small and b"\r" in data:
            data = data.replace(b"\r\n", b"\n")
        if is_quoted:
            data = _QUOTE_MARKS.sub(b"", data)
        if is_numbered := _has_line_numbers(data) if is_numbered is None else is_numbered:
            data = _LINE_NUMBER.sub(b"", data)
        # A last line without its end may have held nothing else.
        yield Lines(data, numbers[:-1] if not ends_line and data[-1:] in (b"", b"\n") else numbers)


def _replacements(data: bytes, is_small: bool) -> dict[bytes, bytes]:
    if not is_small:
        sample = data[:_SAMPLE_BYTES]
        return {old: new for old, new in _REPLACEMENTS.items() if old in sample}
    may_be_escaped = not data.isascii() or b";" in data or _has_syslogs_returns(data)
    return _REPLACEMENTS if may_be_escaped else {}


def _has_syslogs_returns(data: bytes) -> bool:
    """They are slow to search for, so a long log with no percentage in it is searched only at both ends."""
    if len(data) <= _LARGEST_PASTE or b"%" in data:
        return b"#015" in data
    return b"#015" in data[:_END_BYTES] or b"#015" in data[-_END_BYTES:]


def _without_markdown_escapes(data: bytes) -> bytes:
    """A Windows path or a pattern has a backslash before some of these characters. Markdown has one before most."""
    if b"\\" in data and any(_are_mostly_escaped(data, marks) for marks in ((b"[", b"]"), (b"_",), (b"*",))):
        return _MARKDOWN_ESCAPE.sub(rb"\1", data)
    return data


def _are_mostly_escaped(data: bytes, marks: tuple[bytes, ...]) -> bool:
    escaped = sum(data.count(b"\\" + mark) for mark in marks)
    return escaped > 1 and 2 * escaped > sum(map(data.count, marks))


def _has_line_numbers(data: bytes) -> bool:
    """Nearly every line starts with a higher number than the last. srun's labels repeat, and have a space after."""
    middle = data.rfind(b"\n", 0, len(data) // 2) + 1
    if not any(map(_LINE_NUMBER.match, data[middle : middle + 2048].split(b"\n", 3))):
        return False
    start = data.rfind(b"\n", 0, max(0, middle - _SAMPLE_BYTES // 4)) + 1
    lines = [line for line in data[start : start + _SAMPLE_BYTES].split(b"\n") if line.strip(b" \t\r-`")]
    matches = list(filter(None, map(_LINE_NUMBER.match, lines)))
    if len(matches) < max(2, 0.7 * len(lines)) or all(_TASK_LABEL.match(match.string) for match in matches):
        return False
    numbers = [int(match[1] or match[2]) for match in matches]
    return sum(number <= above for above, number in itertools.pairwise(numbers)) <= len(numbers) // 10
