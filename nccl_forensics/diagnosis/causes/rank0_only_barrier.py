"""Rank 0 alone enters a barrier, often inside a save."""

from ...timeline import Attempt
from ..findings import HEDGE, HIGH, LOW, MEDIUM, POSSIBLE, Finding, cite, locate
from ..stall import Stall, further_in_one_function, said
from ..wording import at_number, call_in_words, place, verb, who

CAUSE = "rank0_only_barrier"


def judge(attempt: Attempt, stall: Stall) -> Finding | None:
    call = stall.odd_call
    if not call or not (call.is_barrier or (call.op == "ALLREDUCE" and call.numel == 1)):
        return None
    against = [] if call.is_barrier else ["any one-element all-reduce looks like a barrier"]
    location = locate(call.site.user_frames) if call.is_barrier else None
    if stall.pattern == "lone":
        weight = MEDIUM if stall.named else LOW if call.site.op in (None, "BARRIER") else POSSIBLE + 0.2
        others = "the others had gone" if stall.named else "no other rank's output is here"
        summary = f"rank 0 alone waits in {call_in_words(call)}{place(call)}{at_number(call)}, and {others}"
        action = "fix_code" if stall.named else "collect_more"
        return stall.finding(CAUSE, weight, summary, [], against, action, location)
    nameless = len(stall.odd) == 1 and stall.odd[0].rank is None
    if stall.pattern != "elsewhere" or not (stall.odd_is_rank0 or nameless) or not stall.rest_call:
        return None
    if call.site.op not in (None, "BARRIER"):
        return None
    weight, evidence = (LOW if nameless else LOW + 0.6), []
    if "saving" in call.site.phases:
        weight = HIGH if stall.named else MEDIUM + 0.2
    elif line := said(attempt, stall.odd, "saving", "saved", within=1):
        weight = MEDIUM + 0.5
        evidence.append(cite(line, "rank 0 was saving just before"))
    elif (line := said(attempt, stall.odd, "scored", within=1)) and not nameless:
        weight = MEDIUM + 0.2
        evidence.append(cite(line, "evaluation had finished, so the others are already in the next epoch"))
    elif 0 < (further_in_one_function(call, stall.rest_call) or 0) <= 2:
        against.append("the barrier directly follows the call that the others are still in")
    else:
        against.append("rank 0 may instead have run out of batches")
    summary = (
        f"{who(stall.odd)}{HEDGE} entered a barrier{place(call)} that the others never call:"
        f"{at_number(call)} {who(stall.rest)} {verb(stall.rest, 'is', 'are')} "
        f"in {call_in_words(stall.rest_call)}"
    )
    return stall.finding(CAUSE, weight, summary, evidence, against, location=location)
