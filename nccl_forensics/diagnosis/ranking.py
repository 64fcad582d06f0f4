"""The one place that ranks findings."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ..events import Event
from ..timeline import Attempt
from . import endings
from .causes import STALL_CAUSES
from .failures import own_failures
from .findings import HIGH, LOW, MEDIUM, Finding, cite
from .stall import Stall
from .who import find_stall

if TYPE_CHECKING:
    from ..hazards import Program

_CLEAR_LEAD = 0.5
_IN_THE_CODE = ("uneven_dataset", "rank0_only_barrier", "evaluate_exception", "conditional_collective")


@dataclass
class Ranking:
    attempt: Attempt
    findings: list[Finding]
    """Most likely first, one to a cause, and never empty."""
    stall: Stall | None
    """The stall that the first finding explains, if it explains one."""
    notes: list[str] = field(default_factory=list)
    is_of_one_run: bool = True
    """False where the verdict is only that the logs mix several."""

    @property
    def confidence(self) -> str:
        first, *others = self.findings
        contested = bool(others) and first.weight - others[0].weight < _CLEAR_LEAD
        if first.weight >= HIGH and not contested and not self.attempt.unread:
            return "high"
        return "medium" if first.weight >= MEDIUM else "low"


def _unread_failure(attempt: Attempt) -> Finding | None:
    if not attempt.unread:
        return None
    summary = "a collective seems to have failed, but its message is torn, cut or escaped, and could not be read"
    evidence = [cite(attempt.unread[0], "this line could not be read")]
    return Finding("undetermined", LOW, summary, evidence, action="collect_more", kind="unread")


def _mixture(attempt: Attempt, rank: int, one: Event, other: Event) -> Ranking:
    summary = f"these logs mix two jobs or runs, because two processes print as rank {rank}, so no rank can be judged"
    evidence = [cite(one, f"one process is rank {rank}"), cite(other, "and so is another")]
    finding = Finding("undetermined", LOW, summary, evidence, action="collect_more", kind="mixed_jobs")
    return Ranking(attempt, [finding], None, is_of_one_run=False)


def rank_findings(attempt: Attempt, program: "Program | None" = None) -> Ranking:
    if attempt.twins:
        return _mixture(attempt, *attempt.twins)
    stall = find_stall(attempt)
    failures = own_failures(attempt)
    explanations = [finding for judge in STALL_CAUSES if stall and (finding := judge(attempt, stall))]
    if failures and failures[0].weight >= MEDIUM:
        explanations = []  # the waits are echoes
    kill = endings.outside_kill(attempt, stall)
    if kill and failures and failures[0].weight >= MEDIUM:
        kill = None
    if kill and failures and failures[0].weight > LOW:
        kill.weight = min(kill.weight, LOW)
    findings = [*failures, *explanations, *filter(None, [kill])]
    if not findings or all(finding.weight < 0.5 for finding in findings):
        findings.append(_unread_failure(attempt) or endings.unexplained_exit(attempt) or endings.quiet_ending(attempt))
    of_other_things = [finding for finding in findings if not any(finding is each for each in explanations)]
    notes = []
    if program:
        from .source import weigh_source

        leads = explanations and max(findings, key=lambda finding: finding.weight) not in of_other_things
        notes = weigh_source(attempt, stall if leads else None, findings, program)
    best: dict[str, Finding] = {}
    for finding in sorted(findings, key=lambda finding: -finding.weight):
        best.setdefault(finding.cause, finding)
    ranked = list(best.values())
    explains_stall = ranked[0] not in of_other_things
    if explains_stall and kill:
        ranked[0].evidence += kill.evidence
    if explains_stall and not program and ranked[0].weight < HIGH and ranked[0].cause in _IN_THE_CODE:
        notes.append("the training code would probably settle the cause: add --source PATH")
    return Ranking(attempt, ranked, stall if explains_stall else None, notes)
