"""Passing over a C++ stack at once. Each rank that aborts prints several, which differ only in their addresses."""

from .shapes import HEX, ShapeMemo

_LONGEST = 2**14
_MAX_VARIANTS = 4

_Stretch = tuple[bytes, int]
"""The shape of some whole lines, and how many they are."""
_stretches: ShapeMemo[list[_Stretch]] = ShapeMemo()
"""By their first line, and the longest first. Shared by all files, because the next node's ranks print them too."""


def remember(data: bytes, start: int, end: int, lines: int) -> None:
    """data[start:end] holds no anchor, and nothing for the look-back."""
    if end - start > _LONGEST or not data.endswith(b"\n", start, end):
        return
    first_line = data[start : data.find(b"\n", start)].rstrip(b"\r")
    if len(known := _stretches.known.get(first_line, [])) < _MAX_VARIANTS:
        variants = {*known, (data[start:end].translate(HEX), lines)}
        _stretches.remember(first_line, sorted(variants, key=lambda stretch: -len(stretch[0])))


def recall(first_line: bytes, data: bytes, start: int) -> _Stretch | None:
    """The known stretch that `data` has at `start`."""
    if known := _stretches.known.get(first_line):
        shape = data[start : start + len(known[0][0])].translate(HEX)
        for stretch in known:
            if shape.startswith(stretch[0]):
                return stretch
    return None
