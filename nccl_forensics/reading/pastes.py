"""Undoing what terminals, forums and editors do to a pasted log."""

import itertools
import re

_PUNCTUATION = {
    "\u2018": "'", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u00a0": " ", "\ufeff": "", "\u200b": "",
    "\u2013 Process": "-- Process",
}  # fmt: skip
_ESCAPES = {b"#015": b"\r", b"#011": b"\t", b"&quot;": b'"', b"&lt;": b"<", b"&gt;": b">", b"&#39;": b"'"}
_REPLACEMENTS = {old.encode(): new.encode() for old, new in _PUNCTUATION.items()} | _ESCAPES
_SPELT_OUT_COLOUR = re.compile(rb"(?:ESC|#033|\^\[|\\x1b|\\u001b|\\033)?\[[0-9;]{1,16}m")
_QUOTE_MARKS = re.compile(rb"^(?:> ?)+", re.MULTILINE)
_LINE_START = re.compile(
    r"\[(?:rank\d|default\d|[IWEF][\d ])|[IWEF]\d{4} |\s\s|File \"|frame #|Traceback |\d{4}-\d\d-"
    r"|(?:DEBUG|INFO|WARNING|ERROR|CRITICAL):\w"
)
_WIDEST_TERMINAL = 320
_LARGEST_PASTE = 2**16
"""Larger than forums and issue trackers accept."""


def tidy(data: bytes) -> tuple[bytes, list[int] | None]:
    """The clean text and, if wrapped lines were joined, the number that each line had."""
    # Syslog's "#015" is slow to search for. A long log has it at every line's end, in progress bars, or not at all.
    escaped = data.find(b"#015", 0, None if len(data) <= _LARGEST_PASTE or b"%" in data else 2048) >= 0
    if escaped or not data.isascii() or b";" in data:
        for old, new in _REPLACEMENTS.items():
            data = data.replace(old, new)
    if len(data) <= _LARGEST_PASTE and b"[0m" in data:
        data = _SPELT_OUT_COLOUR.sub(b"", data)
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n") if b"\n" in data else data.replace(b"\r", b"\n")
    if data.startswith(b">") or data.find(b"\n>", 0, 4096) >= 0:
        data = _QUOTE_MARKS.sub(b"", data)
    if len(data) > _LARGEST_PASTE:
        return data, None
    return _unwrap(data)


def _unwrap(data: bytes) -> tuple[bytes, list[int] | None]:
    lines = data.decode(errors="surrogateescape").split("\n")
    lengths = sorted(map(len, lines), reverse=True)
    # The third longest, because a title or a sentence around the log may be wider than the wrap.
    width = lengths[min(2, len(lengths) - 1)]
    wider_log_line = any(len(line) > width and _LINE_START.match(line) for line in lines)
    if wider_log_line or not 40 <= width <= _WIDEST_TERMINAL:
        return data, None
    # A terminal cuts at the margin even inside a word. A mail client breaks at the last space that fits.
    mid_word = lengths.count(width) > sum(width - 8 <= length < width - 1 for length in lengths)
    joined, numbers = [lines[0]], [1]
    for number, (above, line) in enumerate(itertools.pairwise(lines), 2):
        if mid_word:
            wrapped = width - 1 <= len(above) <= width
            glue = " " * (width - len(above))
        else:
            wrapped = len(above) <= width <= len(above) + len(line.split(" ", 1)[0])
            glue = "" if above.endswith(" ") else " "
        if wrapped and line and not _starts_a_line(line, joined[-1]):
            joined[-1] += glue + line
        else:
            joined.append(line)
            numbers.append(number)
    if len(lines) - len(joined) < max(3, len(lines) // 10):
        return data, None
    return "\n".join(joined).encode(errors="surrogateescape"), numbers


def _starts_a_line(line: str, previous: str) -> bool:
    return bool(_LINE_START.match(line)) or re.sub(r"\d", "0", line[:6]) == re.sub(r"\d", "0", previous[:6])
