"""The one place that ranks findings."""

from dataclasses import dataclass

from ..timeline import Attempt
from . import endings
from .causes import STALL_CAUSES
from .failures import own_failures
from .findings import HIGH, MEDIUM, Finding
from .stall import Stall
from .who import find_stall

_CLEAR_LEAD = 0.5


@dataclass
class Ranking:
    attempt: Attempt
    findings: list[Finding]
    """Most likely first, one to a cause, and never empty."""
    stall: Stall | None
    """The stall that the first finding explains, if it explains one."""

    @property
    def confidence(self) -> str:
        first, *others = self.findings
        contested = bool(others) and first.weight - others[0].weight < _CLEAR_LEAD
        if first.weight >= HIGH and not contested:
            return "high"
        return "medium" if first.weight >= MEDIUM else "low"


def rank_findings(attempt: Attempt) -> Ranking:
    stall = find_stall(attempt)
    failures = own_failures(attempt)
    explanations = [finding for judge in STALL_CAUSES if stall and (finding := judge(attempt, stall))]
    if failures and failures[0].weight >= MEDIUM:
        explanations = []  # the waits are echoes
    kill = endings.outside_kill(attempt, stall)
    if kill and failures and failures[0].weight >= MEDIUM:
        kill = None
    findings = [*failures, *explanations, *filter(None, [kill])]
    if not findings or all(finding.weight < 0.5 for finding in findings):
        findings.append(endings.unexplained_exit(attempt) or endings.quiet_ending(attempt))
    best: dict[str, Finding] = {}
    for finding in sorted(findings, key=lambda finding: -finding.weight):
        best.setdefault(finding.cause, finding)
    ranked = list(best.values())
    explains_stall = any(ranked[0] is finding for finding in explanations)
    if explains_stall and kill:
        ranked[0].evidence += kill.evidence
    return Ranking(attempt, ranked, stall if explains_stall else None)
