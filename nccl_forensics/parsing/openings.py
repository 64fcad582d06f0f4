"""Telling an exception of the program's own from a known message that broke off before its anchor."""

import bisect
import functools
import re

from ..events import Stack
from . import grammar

_FAMILIES = ("watchdog", "mismatch", "gloo", "devices")
_RAISED_BY_TORCH = re.compile(r"RuntimeError$|torch\.(?:distributed\.|cuda\.)?[A-Z]")
_NEXT_RECORD = re.compile(r"\[(?:rank\d|default\d|[IWEF][\d ])|[IWEF]\d{4} |Traceback \(")
_BEFORE_THE_WORDS = re.compile(r"\s*(?:[\w.]+Error: )?(?:\[[^\]]*(?:\]:? *|$))*")


def broke_off(stack: Stack) -> bool:
    if not _RAISED_BY_TORCH.match(stack.exception or "") or _raised_by_the_program(stack):
        return False
    words = _words(_NEXT_RECORD.split(stack.message, 1)[0])
    openings = _openings()
    return any(each.startswith(words) for each in openings[bisect.bisect_left(openings, words) :][:1])


def _raised_by_the_program(stack: Stack) -> bool:
    return any(frame.source.startswith("raise") and "-packages/" not in frame.file for frame in stack.frames[-1:])


def _words(message: str) -> str:
    """Without what differs from one build or rank to the next."""
    return re.sub(r"\d+", "0", _BEFORE_THE_WORDS.sub("", message, 1)).rstrip()


@functools.cache
def _openings() -> list[str]:
    return sorted(_words(sample) for name in _FAMILIES for sample in grammar.samples(name))
