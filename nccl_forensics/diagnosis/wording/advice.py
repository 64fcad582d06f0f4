"""What to do next: at most three actions, the likeliest to settle it first."""

import math
import shlex
from dataclasses import dataclass

from ...events import Progress
from ...timeline import Attempt
from ..errors import Ending
from ..findings import Cause, Confidence, Finding
from ..hangs import Hang
from .evidence import Account
from .phrases import duration
from .remedies import Remedies, Remedy

_MAX_ACTIONS = 3
_REPORTING_S = 10
_MARGIN = 1.5
_GLOO_TIMEOUT_S, _NCCL_TIMEOUT_S = 1800, 600


@dataclass(frozen=True)
class Advice:
    text: str
    code: str | None = None


def advise(attempt: Attempt, findings: list[Finding], account: Account) -> list[Advice]:
    lead = findings[0]
    remedies = Remedies(attempt, lead, account, _timeout_seconds(lead))
    fix = remedies.choose(lead.cause.value)
    if lead.cause is Cause.NO_FAILURE or (isinstance(lead, Ending) and lead.is_about_the_input):
        steps = [fix]
    elif lead.action == "raise_timeout":
        steps = [_longer_timeout(attempt, remedies, lead), fix]
    elif lead.cause is Cause.SLOW_RANK and "has_a_line" in remedies.tags:
        steps = [fix, _longer_timeout(attempt, remedies, lead)][:: -1 if _estimate(attempt, lead) else 1]
    elif _is_open(lead):
        steps = _to_settle(remedies, findings, fix)
    else:
        steps = [fix, remedies.choose("then"), _on_bad_hosts(lead)]
    return [Advice(*step) for step in dict.fromkeys(steps) if step][:_MAX_ACTIONS]


def _is_open(lead: Finding) -> bool:
    is_a_hang = isinstance(lead, Hang) and lead.kind is None and lead.cause is not Cause.TRANSPORT_SETUP
    return is_a_hang and (lead.confidence is Confidence.LOW or lead.action == "collect_more")


def _to_settle(remedies: Remedies, findings: list[Finding], fix: Remedy | None) -> list[Remedy | None]:
    """A sure hazard in the source needs its fix whether or not it caused this hang."""
    evidence = remedies.choose("evidence")
    if fix and "sure_hazard" in remedies.tags:
        return [fix, evidence and evidence._replace(text=f"If it still hangs, {_lower(evidence.text)}")]
    causes = [each.cause for each in findings if each.cause is not Cause.UNDETERMINED]
    checks = [_lower(remedies.check(cause)) for cause in causes[:2]]
    if evidence:
        steps = [evidence]
        # The check for a slow rank takes a rerun too, and an alternative's is listed with it.
        if findings[0].cause not in (Cause.UNDETERMINED, Cause.SLOW_RANK):
            steps.append(Remedy(f"Or check the likeliest cause by hand: {checks[0]}", None))
    else:
        steps = [
            Remedy(f"Check the {which} cause: {each}", None)
            for which, each in zip(("likeliest", "next"), checks, strict=False)
        ]
    if fix is None or findings[0].cause is Cause.UNDETERMINED:
        return [*steps] or [fix]
    return [*steps, fix._replace(text=f"If the likeliest cause holds, {_lower(fix.text)}")]


def _lower(text: str) -> str:
    return text[0].lower() + text[1:] if text[1:2].islower() else text


def _longer_timeout(attempt: Attempt, remedies: Remedies, lead: Finding) -> Remedy | None:
    timeout_s, needed_s = _timeout_seconds(lead) or 0, _estimate(attempt, lead)
    minutes = math.ceil(needed_s * _MARGIN / 600) * 10 if needed_s else max(60, math.ceil(4 * timeout_s / 60))
    why = f"Its bar puts that work at {duration(needed_s)}" if needed_s else "If that work does end"
    return remedies.choose(
        "timeout", minutes=minutes, why=f"{why}, so" if needed_s else f"{why},", seconds=60 * minutes
    )


def _estimate(attempt: Attempt, lead: Finding) -> float | None:
    """By the bar that ran while the others waited."""
    word = lead.standoff.testimony if isinstance(lead, Hang) else None
    bar = word.event if word and isinstance(word.event, Progress) else _bar_of_the_stall(attempt)
    needed_s = (bar.elapsed_s or 0) + bar.remaining_s if bar and bar.remaining_s else 0
    return needed_s if needed_s > (_timeout_seconds(lead) or 0) else None


def _bar_of_the_stall(attempt: Attempt) -> Progress | None:
    """The last, if it is about as old as the recorded wait. A training bar began long before, or stopped at once."""
    waited_s = max((each.record.waited_s for each in attempt.ranks.values() if each.record), default=0)
    bar = next((line for line in reversed(attempt.progress) if line.is_bar), None)
    return bar if bar and waited_s and waited_s - 1 <= (bar.elapsed_s or 0) <= waited_s + _REPORTING_S else None


def _on_bad_hosts(finding: Finding) -> Remedy | None:
    command = f"sbatch --exclude={shlex.quote(','.join(finding.bad_hosts))} ..."
    return Remedy("Under Slurm, keep the job off that hardware with:", command) if finding.bad_hosts else None


def _timeout_seconds(finding: Finding) -> float | None:
    calls = (side.call for side in finding.standoff.sides) if isinstance(finding, Hang) else ()
    return next((call.timeout_ms / 1000 for call in calls if call and call.timeout_ms), None)


def on_the_timeout(attempt: Attempt, lead: Finding) -> list[str]:
    """Raising it is what most people try first."""
    timeout_s = _timeout_seconds(lead)
    if not timeout_s:
        return []
    if lead.action == "fix_code" and lead.cause is not Cause.SLOW_RANK and lead.confidence is not Confidence.LOW:
        return ["a longer timeout would not help: the ranks would wait for ever"]
    # NCCL's default was longer before 2.2, so this holds of every release.
    default_s = _GLOO_TIMEOUT_S if attempt.uses_gloo else _NCCL_TIMEOUT_S
    is_short = timeout_s < default_s and lead.cause in (Cause.SLOW_RANK, Cause.UNDETERMINED)
    return [
        f"the timeout is {duration(timeout_s)}, where PyTorch's default is at least {duration(default_s)}"
    ] * is_short
