"""Ranks ran different numbers of steps, and the culprit ran out first."""

from ...timeline import Attempt
from ..disagreement import ran_ahead, step_total
from ..findings import HEDGE, HIGH, LOW, MEDIUM, POSSIBLE, Evidence, Finding, cite
from ..stall import Stall, at_boundary, further_in_one_function, in_training_step, is_sharded, said, starts_new_pass
from ..wording import at_number, call_in_words, who

CAUSE = "uneven_dataset"


def judge(attempt: Attempt, stall: Stall) -> Finding | None:
    counts = _different_totals(stall)
    if warning := attempt.notices.get("uneven_workload"):
        counts.append(cite(warning, "the trainer itself noticed"))
    if stall.pattern == "elsewhere":
        return _in_different_calls(attempt, stall, counts)
    if stall.pattern == "absent":
        summary = f"{stall.subject} ran out of batches while {who(stall.rest)} still had some"
        against = [] if counts else ["a rank that runs out usually shows up in some later collective"]
        return stall.finding(CAUSE, MEDIUM + 0.5 if counts else POSSIBLE, summary, counts, against)
    if stall.pattern == "lone" and stall.odd_call and not stall.named:
        in_evaluation = "evaluation" in stall.odd_call.site.phases
        summary = (
            f"rank 0 waits in {call_in_words(stall.odd_call)}{at_number(stall.odd_call)}"
            f"{' during evaluation' if in_evaluation else ''} and no other rank's output is here; "
            "it may have had more batches than the others, or made a call that they did not"
        )
        return stall.finding(CAUSE, LOW + 0.2 if in_evaluation else POSSIBLE, summary, action="collect_more")
    return None


def _different_totals(stall: Stall) -> list[Evidence]:
    if not stall.odd or not stall.rest:
        return []
    short, usual = step_total(stall.odd[0]), step_total(stall.rest[0])
    if not short or not usual or short >= usual:
        return []
    line = next(line for line in reversed(stall.odd[0].progress) if line.total == short)
    return [cite(line, f"{who(stall.odd[:1])} has {short} steps, and {who(stall.rest[:1])} has {usual}")]


def _in_different_calls(attempt: Attempt, stall: Stall, counts: list[Evidence]) -> Finding | None:
    odd, rest = stall.odd_call, stall.rest_call
    assert odd and rest
    summary = f"{stall.subject} ran out of batches first:{at_number(odd)} {stall.contrast()}"
    if ran_ahead((stall.rest, rest)) > 100 and at_boundary(rest) and in_training_step(odd):
        counters = stall.rest[0].counters[rest.group or ""]
        kept_going = (
            f"{who(stall.rest)} kept looping, {ran_ahead((stall.rest, rest)):,} calls on; {who(stall.odd)} stopped"
        )
        finding = stall.finding(CAUSE, MEDIUM, summary, [cite(counters.event, kept_going)])
        finding.kind = "join"
        return finding
    if in_training_step(odd) and at_boundary(rest):
        more = f"the ranks{HEDGE} have different numbers of batches"
        just_after = 0 < (further_in_one_function(rest, odd) or 0) <= 2
        weight = LOW if "evaluation" in rest.site.phases else MEDIUM if just_after else LOW + 0.5
        return stall.finding(CAUSE, weight, f"{more}:{at_number(odd)} {stall.contrast(False)}")
    if not at_boundary(odd):
        return None
    lines_on = further_in_one_function(odd, rest)
    in_same_loop = "evaluation" in rest.site.phases and odd.is_barrier and not rest.is_barrier and (lines_on or 0) > 0
    if not (in_training_step(rest) or is_sharded(rest) or in_same_loop or "forward" in rest.site.phases):
        return stall.finding(CAUSE, POSSIBLE, summary) if rest.hearsay or "evaluation" in rest.site.phases else None
    evidence, against = counts, []
    weight = HIGH + 0.5 if counts else MEDIUM
    if starts_new_pass(odd):
        weight += 0.5
        evidence.append(cite(odd.event, "Accelerate sends this state when a data loader starts a new pass"))
    if "saving" in odd.site.phases:
        weight -= 1
        against.append("the call is part of a save")
    elif stall.odd_is_rank0 and not counts and not starts_new_pass(odd):
        weight -= 0.2 if 0 < (lines_on or 0) <= 2 else 0.8
        against.append("a barrier that only rank 0 enters looks the same")
    elif 0 < (lines_on or 0) <= 2 and stall.named:
        weight += 0.7
    if line := said(attempt, stall.odd, "evaluating", within=1):
        evidence.append(cite(line, f"{who(stall.odd)} had gone on to evaluation"))
    return stall.finding(CAUSE, weight, summary, evidence, against)
