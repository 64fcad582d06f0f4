"""Weighing every story with every suspect, and deciding the cause, the ranks and the confidence."""

import itertools
import statistics
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from ...events import Event, Stack, precedes
from ...timeline import Attempt, Process
from ...timeline.facts import Cohort, Output, Place
from ..findings import Action, Cause, Claim, Confidence, Finding, Outcome
from .clues import Clue, Seen, clue_readers
from .grounds import Ground, ground_for
from .standoff import Pattern, Standoff, find_standoff, frozen
from .suspects import Suspect, suspects_in
from .table import CAUSES, CLUES, PLACES, UNLISTED, Story
from .waits import Link

if TYPE_CHECKING:
    from ...hazards import Program

# Shares of all the odds.
MEDIUM, HIGH = 0.65, 0.9
CULPRIT, SUSPECT = 0.8, 0.5
ALTERNATIVE = 0.02
_TYPICAL_LAST_WORDS = {Clue.SAVING, Clue.WENT_ON, Clue.EVALUATION_FAILED, Clue.STOPPED_EARLY}
_STILL_AT_IT = {Clue.SAVING, Clue.EVALUATING, Clue.WORKING}


class Hypothesis(NamedTuple):
    story: Story
    suspect: Suspect
    clues: dict[Clue, Seen]
    odds: float

    def points(self, clue: Clue) -> int:
        return CLUES[clue].get(self.story, 0)


@dataclass(eq=False, kw_only=True)
class Hang(Finding):
    standoff: Standoff
    hypothesis: Hypothesis
    """The likeliest of its cause."""
    share: float
    ground: Ground | None = None

    @property
    def odd(self) -> Cohort:
        return self.hypothesis.suspect.odd

    @property
    def rest(self) -> Cohort:
        return self.hypothesis.suspect.rest

    @cached_property
    def chain(self) -> list[Link]:
        """The waits that lead to the ranks at fault, nearest first."""
        return self.standoff.chain_to(self.culprits or self.suspects or self.odd.processes)

    def outweighs(self, kill: Event | None) -> bool:
        """It takes a hazard in the source, or last words that are typical of a hang and no answer to the kill."""
        words = (seen.event for clue, seen in self.hypothesis.clues.items() if clue in _TYPICAL_LAST_WORDS)
        clues = self.hypothesis.clues
        has_a_hazard = any(
            seen.fit and seen.fit.hazard.sure and self.hypothesis.points(clue) > 0 for clue, seen in clues.items()
        )
        is_typical = any(line and kill and precedes(line, kill) for line in words)
        return self.claim is not Claim.ALTERNATIVE and (has_a_hazard or is_typical)

    @property
    def shows_a_caught_error(self) -> bool:
        """In a traceback that the log prints."""
        stacks = (seen.event for seen in self.hypothesis.clues.values() if isinstance(seen.event, Stack))
        return any(stack.exception and stack.origin.line for stack in stacks)


def explain_hang(attempt: Attempt, program: "Program | None") -> list[Hang]:
    """One finding to a cause, likeliest first. None if no rank is known to wait."""
    standoff = find_standoff(attempt)
    return _decide(standoff, weigh(attempt, standoff, program)) if standoff else []


def explain_silence(attempt: Attempt, program: "Program | None") -> list[Hang]:
    """Where the output just stops, its last words are all there is to weigh."""
    standoff = frozen(attempt)
    return [
        hang for hang in _decide(standoff, weigh(attempt, standoff, program)) if hang.cause is not Cause.UNDETERMINED
    ]


def weigh(attempt: Attempt, standoff: Standoff, program: "Program | None" = None) -> list[Hypothesis]:
    """Likeliest first."""
    output = Output(attempt)
    readers = clue_readers(attempt, standoff, output, program)
    hypotheses = []
    for suspect in suspects_in(standoff, output):
        clues = {seen.clue: seen for read in readers for seen in read(suspect)}
        hypotheses += [Hypothesis(story, suspect, clues, _odds(story, suspect, clues)) for story in Story]
    return sorted(hypotheses, key=lambda each: -each.odds)


def _odds(story: Story, suspect: Suspect, clues: dict[Clue, Seen]) -> float:
    pairs = itertools.product(suspect.odd.places, suspect.rest.places)
    by_places = statistics.fmean(2.0 ** _points(story, *pair) for pair in pairs)
    return suspect.weight * by_places * 2.0 ** sum(CLUES[clue].get(story, 0) for clue in clues)


def _points(story: Story, culprit: Place, others: Place) -> int:
    return next((row.points for row in PLACES[story] if culprit in row.culprit and others in row.others), UNLISTED)


def _decide(standoff: Standoff, hypotheses: list[Hypothesis]) -> list[Hang]:
    """The cause is summed over suspects, and the ranks over causes."""
    total = sum(each.odds for each in hypotheses)
    by_cause: dict[Cause, list[Hypothesis]] = defaultdict(list)
    for hypothesis in hypotheses:
        by_cause[CAUSES[hypothesis.story]].append(hypothesis)
    hangs = [_hang(standoff, each[0], sum(one.odds for one in each) / total) for each in by_cause.values()]
    hangs.sort(key=lambda hang: -hang.share)
    lead = _lead(hangs)
    _name_ranks(lead, sum(each.odds for each in hypotheses if each.suspect.odd is lead.odd) / total)
    _conclude(lead)
    floor = 0 if lead.cause is Cause.UNDETERMINED else ALTERNATIVE
    return [lead, *(hang for hang in hangs if hang is not lead and hang.share >= floor)]


def _hang(standoff: Standoff, best: Hypothesis, share: float) -> Hang:
    cause = CAUSES[best.story]
    return Hang(
        cause=cause, claim=Claim.ALTERNATIVE, action="fix_code", standoff=standoff, hypothesis=best, share=share
    )


def _lead(hangs: list[Hang]) -> Hang:
    """Different calls prove that some rank left the common path, so the likeliest way is named however unsure."""
    is_proven = hangs[0].standoff.pattern is Pattern.APART
    return next(hang for hang in hangs if not is_proven or hang.cause is not Cause.UNDETERMINED)


def _name_ranks(lead: Hang, share: float) -> None:
    odd = lead.odd
    if lead.hypothesis.story is Story.SETUP and (Clue.BEHIND not in lead.hypothesis.clues or len(odd) > 1):
        return
    if share >= CULPRIT and odd.is_named:
        lead.ground = ground_for(lead.standoff, lead.hypothesis.suspect, _for_the_story(lead.hypothesis))
    if lead.ground:
        lead.culprits = odd.processes
    elif share > SUSPECT and _stands_out(lead.standoff, odd) and not _is_one_of_a_crowd(lead):
        lead.suspects = odd.processes


def _is_one_of_a_crowd(lead: Hang) -> bool:
    """Where no cause leads and most ranks are unheard, being rank 0 is too little."""
    is_open = lead.hypothesis.story is Story.STALLED and lead.standoff.pattern is Pattern.ABSENT
    return is_open and not lead.standoff.testimony and not lead.standoff.few_absent


def _for_the_story(hypothesis: Hypothesis) -> dict[Clue, Seen]:
    return {clue: seen for clue, seen in hypothesis.clues.items() if hypothesis.points(clue) > 0}


def _stands_out(standoff: Standoff, odd: Cohort) -> bool:
    if standoff.pattern is Pattern.FROZEN:
        return odd.is_rank0
    is_shown = standoff.testimony is not None or not odd.is_at({Place.UNSEEN, Place.SOME_CALL})
    return is_shown or len(odd) <= max(1, len(standoff.waiters))


def _conclude(lead: Hang) -> None:
    lead.confidence = _confidence(lead)
    lead.claim = Claim.OPEN_HANG if lead.confidence is Confidence.LOW else Claim.EXPLAINED_HANG
    lead.all_ranks = lead.standoff.pattern is Pattern.TOGETHER and not lead.odd.processes
    lead.action, lead.kind, lead.outcome = _action(lead), _kind(lead), _outcome(lead)


def _confidence(lead: Hang) -> Confidence:
    if lead.cause is Cause.UNDETERMINED or lead.share < MEDIUM or _sees_one_side(lead):
        return Confidence.LOW
    if (
        lead.share < HIGH
        or lead.standoff.pattern is Pattern.FROZEN
        or lead.ground in (None, Ground.SILENCE, Ground.OWN_WORK, Ground.ELIMINATION)
    ):
        return Confidence.MEDIUM
    # An idle rank may as well be blocked behind a call that no counter shows.
    is_only_idle = lead.hypothesis.story is Story.SLOW and Clue.AT_WORK not in lead.hypothesis.clues
    return Confidence.MEDIUM if is_only_idle else Confidence.HIGH


def _sees_one_side(lead: Hang) -> bool:
    is_settled = lead.ground is Ground.TESTIMONY or (lead.share >= HIGH and (lead.ground or lead.standoff.testimony))
    return not is_settled and any(side.is_at({Place.UNSEEN, Place.SOME_CALL}) for side in (lead.odd, lead.rest))


def _action(lead: Hang) -> Action:
    story = lead.hypothesis.story
    if story is Story.SLOW:
        return _for_a_slow_rank(lead)
    if story is Story.SETUP:
        return "fix_setup"
    rests_on_little = lead.confidence is Confidence.LOW and not (lead.culprits or (lead.odd.call and lead.rest.call))
    return "collect_more" if story is Story.STALLED or rests_on_little else "fix_code"


def _for_a_slow_rank(lead: Hang) -> Action:
    clues, sampled = lead.hypothesis.clues, any(process.sample for process in lead.odd.processes)
    has_ended = any(process.waits for process in lead.odd.processes)  # it came, though late
    goes_on = _is_moving(lead.odd.processes) or (Clue.AT_WORK in clues and not sampled)
    if _STILL_AT_IT & clues.keys() or has_ended or goes_on:
        return "raise_timeout"
    return "fix_code" if sampled else "collect_more"


def _is_moving(processes: list[Process]) -> bool:
    return any(process.sample and process.sample.moved for process in processes)


def _kind(lead: Hang) -> str | None:
    story, standoff = lead.hypothesis.story, lead.standoff
    if story is Story.STALLED:
        return _kind_of_stall(standoff)
    if story is Story.UNEVEN and {Clue.OTHERS_RAN_AHEAD, Clue.JOINED} & lead.hypothesis.clues.keys():
        return "join"
    return "first_collective" if story is Story.SETUP else None


def _kind_of_stall(standoff: Standoff) -> str | None:
    if standoff.pattern is Pattern.STAGGERED:
        return "stopped_inside"
    if standoff.pattern is Pattern.TOGETHER and standoff.call and standoff.call.seq_num is not None:
        return "transport"
    return "heartbeat" if any(process.echo("watchdog_stuck") for process in standoff.waiters[:1]) else None


def _outcome(lead: Hang) -> Outcome:
    """A slow rank that moves, or a live job that stands in one call, may yet go on."""
    waiters = lead.standoff.waiters
    only_sampled = bool(waiters) and all(p.wait.event is p.sample and p.sample.moved is False for p in waiters)
    if lead.standoff.pattern is Pattern.FROZEN:
        return "failed" if lead.standoff.evidence.attempt.kills else "unfinished"
    may_go_on = only_sampled if lead.cause is Cause.UNDETERMINED else _is_moving(lead.odd.processes)
    return "unfinished" if may_go_on else "failed"
