"""An exception in evaluation was swallowed, and sent a rank elsewhere. One that ends a rank is in failures.py."""

from ...events import Event, Stack
from ...timeline import Attempt, Process, site_of
from ..findings import HEDGE, HIGH, LOW, MEDIUM, POSSIBLE, Finding, cite, locate, precedes
from ..stall import Stall, further_in_one_function, in_training_step, said
from ..wording import call_in_words, verb, who

CAUSE = "evaluate_exception"
_STEPS_SURVIVED = 3


def judge(attempt: Attempt, stall: Stall) -> Finding | None:
    calls = [call for call in (stall.rest_call, stall.odd_call) if call]
    if stall.rest_call is None or stall.pattern not in ("elsewhere", "absent", "partial"):
        return None
    evaluating = next((call for call in calls if "evaluation" in call.site.phases), None)
    own = _admissions(attempt)
    stack = next((event for event in own.values() if isinstance(event, Stack)), None) or _caught(
        attempt, attempt.unnamed
    )
    if own or stack:
        finding = _after_an_error(stall, own, stack, evaluating is not None)
        waiting = f"others wait in {call_in_words(evaluating)}" if evaluating else "the others went on with it"
        what = f"caught {stack.exception}" if stack else "survived an error"
        subject = who(finding.culprits) if finding.culprits else "some rank"
        finding.summary = f"{subject}{HEDGE} left evaluation early: it {what} there, while {waiting}"
        return finding
    odd, rest = stall.odd_call, stall.rest_call
    if evaluating is rest and odd and "evaluation" not in odd.site.phases:
        # A rank that has gone on is back in training, or below the call to evaluation.
        went_on = in_training_step(odd) or (further_in_one_function(odd, rest) or 0) > 0
        waiting = f"{who(stall.rest)} {verb(stall.rest, 'waits', 'wait')} in {call_in_words(rest)}"
        summary = f"{stall.subject} left evaluation early after a swallowed exception, while {waiting}"
        return stall.finding(CAUSE, LOW + 0.5 if went_on else POSSIBLE, summary, against=["no exception was printed"])
    return None


def _after_an_error(stall: Stall, own: dict[Process, Event], stack: Stack | None, others_evaluate: bool) -> Finding:
    evidence = [cite(event, f"{who([process])} survived an error in evaluation") for process, event in own.items()][:1]
    if stack and stack not in own.values():
        evidence.append(cite(stack, "raised during evaluation, and caught"))
    location = locate(site_of(stack.frames).user_frames) if stack else None
    finding = stall.finding(CAUSE, LOW, "", evidence, location=location)
    if stall.named and set(stall.odd) <= set(own):
        finding.weight = HIGH + 0.2 if stack else MEDIUM + 0.6
    elif stall.named and not own:
        finding.weight = HIGH + 0.2 if others_evaluate else MEDIUM + 0.3 if stall.pattern == "elsewhere" else LOW
    elif not stall.named and (others_evaluate or stall.pattern == "elsewhere"):
        finding.weight = MEDIUM + 0.3
        if len(own) == 1:
            finding.culprits, finding.suspects = list(own), []
    else:
        finding.weight = POSSIBLE
    return finding


def _admissions(attempt: Attempt) -> dict[Process, Event]:
    """The ranks that themselves report an error in their latest evaluation."""
    found = {
        process: _caught(attempt, [process])
        or (said(attempt, [process], "evaluation_failed") if process.progress else None)
        for process in attempt.ranks.values()
        if process.caught or process.progress
    }
    return {process: event for process, event in found.items() if event}


def _caught(attempt: Attempt, processes: list[Process]) -> Stack | None:
    for stack in (stack for process in reversed(processes) for stack in reversed(process.caught)):
        if "evaluation" in site_of(stack.frames).phases:
            later = {(line.epoch, line.step) for line in attempt.progress if precedes(stack, line)}
            return stack if len(later) <= _STEPS_SURVIVED else None
    return None
