"""What is known of a suspect, beyond where it stands. An unknown fact gives no clue."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from ....timeline import Attempt
from ....timeline.facts import Output
from ..standoff import Standoff
from ..suspects import Suspect
from .calls import CallClues
from .course import CourseClues
from .kinds import Clue, Seen
from .ranks import RankClues
from .records import RecordClues
from .words import WordClues

if TYPE_CHECKING:
    from ....hazards import Program

__all__ = ["Clue", "Seen", "clue_readers"]


def clue_readers(
    attempt: Attempt, standoff: Standoff, output: Output, program: "Program | None"
) -> list[Callable[[Suspect], list[Seen]]]:
    readers = [
        kind(attempt, standoff, output).on for kind in (CallClues, CourseClues, WordClues, RankClues, RecordClues)
    ]
    if program is None:
        return [*readers]
    from .source import SourceClues

    return [*readers, SourceClues(attempt, standoff, program).on]
