"""Turns Python source into the collectives that only some ranks may reach. The source is never run or imported."""

from .files import SourceFile
from .model import (
    GUARDED_BARRIER,
    GUARDED_COLLECTIVE,
    JOINED_EVALUATION,
    LOCAL_EXIT,
    SWALLOWED,
    UNEVEN_LOOP,
    Hazard,
    Reach,
)
from .program import Match, Program, load_program

__all__ = [
    "GUARDED_BARRIER", "GUARDED_COLLECTIVE", "JOINED_EVALUATION", "LOCAL_EXIT", "SWALLOWED", "UNEVEN_LOOP", "Hazard",
    "Match", "Program", "Reach", "SourceFile", "load_program",
]  # fmt: skip
