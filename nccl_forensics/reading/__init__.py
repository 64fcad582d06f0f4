"""Turns paths, archives and standard input into blocks of bytes. It knows nothing of messages."""

from .blocks import Block, read_blocks
from .context import lines_around
from .finding import find_inputs
from .limits import MAX_RANKS, InputError
from .lines import count_newlines
from .model import Input, Skipped, Source, reason_for
from .places import Places
from .sources import open_input

__all__ = [
    "MAX_RANKS",
    "Block",
    "Input",
    "InputError",
    "Places",
    "Skipped",
    "Source",
    "count_newlines",
    "find_inputs",
    "lines_around",
    "open_input",
    "read_blocks",
    "reason_for",
]
