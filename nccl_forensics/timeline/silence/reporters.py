"""Where the waiting ranks reported."""

import re
from collections import defaultdict

from ..model import Attempt, Process

Reporters = dict[str, list[Process]]


def reporters_by_file(attempt: Attempt) -> Reporters:
    reporters: Reporters = defaultdict(list)
    for process in attempt.ranks.values():
        if process.waits and (origin := process.wait.event.origin).line is not None:
            reporters[origin.file].append(process)
    return reporters


def kind_of(file: str) -> str:
    """The files that a job's ranks or nodes write differ only in their numbers."""
    return re.sub(r"\d+", "", file)
