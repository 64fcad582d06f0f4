"""From an attempt to its findings: first the errors, then the hang, then how the job ended."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..timeline import Attempt
from .errors import Ending, How, mixture, other_ending, outside_kill, own_failures
from .findings import Claim, Confidence, Finding
from .hangs import Hang, explain_hang, explain_silence

if TYPE_CHECKING:
    from ..hazards import Program


@dataclass
class Ranking:
    attempt: Attempt
    findings: list[Finding]
    """Most likely first, one to a cause, and never empty."""
    ending: Ending | None = None
    """The kill or the silence that ended a hang."""

    @property
    def lead(self) -> Finding:
        return self.findings[0]

    @property
    def hang(self) -> Hang | None:
        return self.lead if isinstance(self.lead, Hang) else None

    @property
    def is_of_one_run(self) -> bool:
        """False where the verdict is only that the logs mix several."""
        return not (isinstance(self.lead, Ending) and self.lead.how in (How.MIXED_JOBS, How.SEVERAL_JOBS))


def rank_findings(attempt: Attempt, program: "Program | None" = None) -> Ranking:
    if mixed := mixture(attempt):
        return Ranking(attempt, [mixed])
    failures = own_failures(attempt)
    if failures and failures[0].claim is Claim.OWN_ERROR:
        return _ranking(attempt, [*failures])
    hangs = explain_hang(attempt, program)
    hinted = any(each.claim is Claim.HINT for each in failures)
    ending = outside_kill(attempt, hangs[0] if hangs else None, hinted)
    if not hangs and not failures:
        ending = _instead_of_an_overtaken_kill(attempt, ending)
        hangs = _behind_the_silence(attempt, ending, program)
    return _ranking(attempt, [*failures, *hangs, *filter(None, [ending])], ending)


def _instead_of_an_overtaken_kill(attempt: Attempt, kill: Ending | None) -> Ending:
    return kill if kill and kill.claim is not Claim.ALTERNATIVE else other_ending(attempt)


def _behind_the_silence(attempt: Attempt, ending: Ending, program: "Program | None") -> list[Hang]:
    """People also kill a job that is well."""
    if ending.is_silence:
        return explain_silence(attempt, program)
    hangs = explain_silence(attempt, program) if ending.kind == "undated" and ending.event else []
    if not hangs or not hangs[0].outweighs(ending.event):
        return []
    ending.claim = Claim.ENDING
    return hangs


def _ranking(attempt: Attempt, findings: list[Finding], ending: Ending | None = None) -> Ranking:
    best: dict[object, Finding] = {}
    for finding in sorted(findings, key=lambda finding: finding.claim):
        best.setdefault(finding.cause, finding)
    ranking = Ranking(attempt, list(best.values()), ending)
    if attempt.unread:  # the line that was not read may say something else
        ranking.lead.confidence = min(ranking.lead.confidence, Confidence.MEDIUM)
    return ranking
