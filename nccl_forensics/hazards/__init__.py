"""Finds where a value that differs between ranks decides whether, or how often, a collective runs.

files, pastes, notebooks, imports   get the source, which is never run or imported
relevance                           passes over what can come to no collective
library                             holds what is known of other people's code
flow                                follows the values
findings                            makes hazards of what `flow` meets
corrections, patches                put a hazard right, where that is safe
frames                              finds a log's frames in the source
"""

from .files import SourceFile
from .frames import Match, always_runs, match, match_in
from .model import (
    GUARDED_BARRIER,
    GUARDED_COLLECTIVE,
    JOINED_EVALUATION,
    LOCAL_EXIT,
    SWALLOWED,
    UNEVEN_LOOP,
    UNUSED_PARAMETERS,
    Hazard,
    Reach,
)
from .program import Analysis, Program, load_program

__all__ = [
    "GUARDED_BARRIER", "GUARDED_COLLECTIVE", "JOINED_EVALUATION", "LOCAL_EXIT", "SWALLOWED", "UNEVEN_LOOP",
    "UNUSED_PARAMETERS", "Analysis", "Hazard", "Match", "Program", "Reach", "SourceFile", "always_runs", "load_program",
    "match", "match_in",
]  # fmt: skip
