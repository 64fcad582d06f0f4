"""Turns paths, archives and standard input into blocks of bytes. It knows nothing of messages."""

from .blocks import Block, count_newlines, read_blocks
from .context import lines_around
from .limits import MAX_RANKS, InputError
from .places import Places
from .sources import Input, Skipped, Source, find_inputs, open_input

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
]
