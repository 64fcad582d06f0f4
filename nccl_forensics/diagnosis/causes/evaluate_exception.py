"""An exception in evaluation was swallowed, and sent a rank elsewhere. One that ends a rank is in failures.py."""

from ...events import Stack
from ...timeline import Attempt, Process, site_of
from ..findings import HIGH, LOW, MEDIUM, POSSIBLE, Finding, cite, locate
from ..stall import Stall, further_in_one_function, in_training_step, said
from ..wording import call_in_words, verb, who

CAUSE = "evaluate_exception"


def judge(attempt: Attempt, stall: Stall) -> Finding | None:
    rest = stall.rest_call
    if rest is None:
        return None
    others_evaluate = "evaluation" in rest.site.phases
    own = _caught_in_evaluation(stall.odd)
    stack = own or _caught_in_evaluation(attempt.unnamed)
    waiting = f"{who(stall.rest)} {verb(stall.rest, 'waits', 'wait')} in {call_in_words(rest)}"
    if stack and stall.pattern in ("elsewhere", "absent", "partial"):
        weight = HIGH + 0.2 if own or (others_evaluate and stall.named) else MEDIUM + 0.3
        if not own and in_training_step(rest) and stall.pattern != "elsewhere":
            weight = LOW
        summary = f"{stall.subject} caught {stack.exception} during evaluation and left it early, while {waiting}"
        evidence = [cite(stack, "raised during evaluation, and caught")]
        return stall.finding(CAUSE, weight, summary, evidence, location=locate(site_of(stack.frames).user_frames))
    summary = f"{stall.subject} left evaluation early after a swallowed exception, while {waiting}"
    if line := said(attempt, stall.odd, "evaluation_failed"):
        return stall.finding(
            CAUSE, MEDIUM + 0.6, summary, [cite(line, "an error in evaluation, which the rank survived")]
        )
    if others_evaluate and stall.odd_call and "evaluation" not in stall.odd_call.site.phases:
        # A rank that has gone on is back in training, or below the call to evaluation.
        went_on = in_training_step(stall.odd_call) or (further_in_one_function(stall.odd_call, rest) or 0) > 0
        weight = LOW + 0.5 if went_on and stall.odd_call.frames != rest.frames else POSSIBLE
        return stall.finding(CAUSE, weight, summary, against=["no exception was printed"])
    return None


def _caught_in_evaluation(processes: list[Process]) -> Stack | None:
    stacks = (stack for process in processes for stack in reversed(process.caught))
    return next((stack for stack in stacks if "evaluation" in site_of(stack.frames).phases), None)
