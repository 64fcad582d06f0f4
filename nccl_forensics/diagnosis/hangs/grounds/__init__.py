"""What singles a suspect out. However well it scores, a rank without a ground stays a suspect."""

from collections.abc import Callable
from enum import Enum

from ..clues import Clue, Seen
from ..standoff import Pattern, Standoff
from ..suspects import Suspect
from .absent import at_its_own_work, elimination, left, testimony
from .case import Case
from .silence import silence
from .waiting import alone, behind, cycle, left_evaluation, main_process, outvoted, past_the_last_steps, past_the_loop

__all__ = ["Ground", "ground_for"]


_OWN_SIGNS = {Clue.SKIPPED, Clue.STOPPED_EARLY, Clue.EVALUATION_FAILED, Clue.FEWER_STEPS, Clue.NEW_PATH, Clue.WENT_ON}


_RECORDED = {
    Clue.LOADER_ENDED,
    Clue.LEFT_THE_LOOP,
    Clue.CALLS_SHORT,
    Clue.CUT_EVALUATION_SHORT,
    Clue.CUT_A_STEP_SHORT,
    Clue.CALLED_EXIT,
}
_WITH_A_HAZARD = {
    Clue.CAME_THROUGH: {Clue.EVALUATION_SWALLOWS, Clue.STEP_SWALLOWS},
    Clue.USUAL_CALL_MISSED: {Clue.LOCAL_EXIT},
    Clue.GRADIENTS_MISSED: {Clue.MODULE_FITS, Clue.GUARDED_MODULE, Clue.LOCAL_EXIT},
    Clue.UNUSUAL_CALL: {Clue.OWN_TEST},
    Clue.OWN_LOOP: {Clue.CALL_FITS},
}
"""What a record shows, that singles a rank out only if the source has the hazard which explains it."""


class Ground(Enum):
    """Each value completes "the culprit"."""

    OWN_WORDS = "itself reports an error, a skipped step or a shorter loop"
    RECORD = "has a record that shows a loader spent, a loop left or an error caught, unlike the others'"
    GUARD = "is let in by a rank test in the source"
    TESTIMONY = "never made the call, by its counters, its clock or a report that names it"
    OUTVOTED = "is in another call than most of its group"
    PAST_THE_LOOP = "has left the loop that all other ranks are in"
    MAIN_PROCESS = "is rank 0, in a barrier or a save while all other ranks are elsewhere"
    LEFT = "ended cleanly while the others waited"
    ALONE = "waits after the others have ended"
    NO_TIMEOUT = "alone did not time out in a block that all others timed out in"
    BEHIND = "never finished a call that most of its group did"
    CYCLE = "made the one call that closes a cycle of waits"
    SILENCE = "alone has no report, in logs that would hold it"
    OWN_WORK = "is rank 0, alone has no report, and had begun work that it does alone"
    ELIMINATION = "is the only rank that the waiters can have lacked"


def ground_for(standoff: Standoff, suspect: Suspect, clues: dict[Clue, Seen]) -> Ground | None:
    case = Case(standoff, suspect.odd, suspect.rest, clues)
    grounds = _BY_ITSELF if standoff.guesses_the_group else _GROUNDS[standoff.pattern]
    return next((ground for ground, holds in grounds.items() if holds(case)), None)


def own_words(case: Case) -> bool:
    return any(len(case.clues[clue].speakers) == len(case.odd) for clue in _OWN_SIGNS & case.clues.keys())


def recorded(case: Case) -> bool:
    confirmed = {clue for clue, hazards in _WITH_A_HAZARD.items() if not hazards.isdisjoint(case.clues)}
    return any(len(case.clues[clue].speakers) == len(case.odd) for clue in (_RECORDED | confirmed) & case.clues.keys())


def _was_seen_to_the_end(case: Case) -> bool:
    """In files that were cut, some rank always seems to have got furthest."""
    return bool(case.attempt.kills) and not case.attempt.losses


def guard(case: Case) -> bool:
    return any(seen.fit and len(seen.speakers) == len(case.odd) for seen in case.clues.values())


_Test = Callable[[Case], bool]
_BY_ITSELF: dict[Ground, _Test] = {Ground.RECORD: recorded, Ground.OWN_WORDS: own_words, Ground.GUARD: guard}
_GROUNDS: dict[Pattern, dict[Ground, _Test]] = {
    Pattern.APART: _BY_ITSELF
    | {
        Ground.OUTVOTED: outvoted,
        Ground.PAST_THE_LOOP: lambda case: past_the_loop(case) or left_evaluation(case),
        Ground.MAIN_PROCESS: main_process,
    },
    Pattern.STAGGERED: {
        Ground.BEHIND: behind,
        Ground.OUTVOTED: lambda case: Clue.OUT_OF_STEP in case.clues and outvoted(case),
    },
    Pattern.CYCLE: {Ground.GUARD: guard, Ground.CYCLE: cycle},
    Pattern.ABSENT: _BY_ITSELF
    | {
        Ground.TESTIMONY: testimony,
        Ground.LEFT: left,
        Ground.ALONE: alone,
        Ground.PAST_THE_LOOP: past_the_last_steps,
        Ground.SILENCE: silence,
        Ground.OWN_WORK: at_its_own_work,
        Ground.ELIMINATION: elimination,
    },
    Pattern.TOGETHER: {
        Ground.OWN_WORDS: own_words,
        Ground.NO_TIMEOUT: lambda case: Clue.OTHERS_SWALLOWED_A_TIMEOUT in case.clues,
    },
    Pattern.FROZEN: {
        Ground.OWN_WORDS: lambda case: own_words(case) and len(case.odd) == 1 and _was_seen_to_the_end(case)
    },
}
