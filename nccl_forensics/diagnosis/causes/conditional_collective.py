"""A collective that only some ranks call, or that some skip."""

from ...timeline import Attempt
from ..findings import HIGH, LOW, MEDIUM, POSSIBLE, Finding, cite, locate
from ..stall import Stall, at_boundary, in_training_step, is_sharded, said
from ..waits import group_in_words
from ..wording import at_number, call_in_words, place, who

CAUSE = "conditional_collective"


def judge(attempt: Attempt, stall: Stall) -> Finding | None:
    odd, rest = stall.odd_call, stall.rest_call
    if stall.pattern == "lone" and odd:
        summary = f"rank 0 alone entered {call_in_words(odd)}{place(odd)}{at_number(odd)}, which needs every rank"
        weight = (MEDIUM if stall.named else POSSIBLE) if is_sharded(odd) else POSSIBLE + 0.1
        return stall.finding(CAUSE, weight, summary, location=locate(odd.site.user_frames))
    if stall.pattern == "cycle" and odd and stall.group:
        summary = (
            f"groups wait for one another in a cycle: {who(stall.odd)} entered {call_in_words(odd)} "
            f"of {group_in_words(stall.group)}, whose other members are held up elsewhere"
        )
        return stall.finding(
            CAUSE, MEDIUM if stall.named else LOW + 0.3, summary, location=locate(odd.site.user_frames)
        )
    if stall.pattern == "partial" and rest and (rest.mismatch or stall.rest[0].echo("size_differs", "garbage_size")):
        summary = (
            f"the ranks made different calls: {who(stall.rest[:1])} was in {call_in_words(rest)}{place(rest)}, "
            "and the log does not say what its peers were in"
        )
        return stall.finding(CAUSE, LOW + 0.1, summary, action="collect_more")
    if stall.pattern == "behind" and odd and rest and not stall.named:
        # An all-gather or reduction ends only when all have joined it, so ranks cannot be several such calls apart.
        apart = (
            (rest.seq_num or 0) - (odd.seq_num or 0) > 1 and odd.op != rest.op and "BROADCAST" not in (odd.op, rest.op)
        )
        summary = (
            f"the ranks are out of step: {stall.contrast(False)}, "
            f"{(rest.seq_num or 0) - (odd.seq_num or 0)} calls later"
        )
        return stall.finding(CAUSE, LOW + 0.3, summary) if apart else None
    if stall.pattern == "absent" and stall.firm and not stall.named and len(stall.odd) >= len(stall.rest) and rest:
        summary = f"{who(stall.rest)} entered {call_in_words(rest)}{place(rest)} that {who(stall.odd)} may never call"
        return stall.finding(CAUSE, LOW, summary)
    if stall.pattern != "elsewhere" or not odd or not rest:
        return None
    if line := said(attempt, stall.odd, "skipped", "stopped_early"):
        did = "skipped a step" if getattr(line, "activity", None) == "skipped" else "stopped early"
        summary = f"{who(stall.odd)} {did} without the others:{at_number(odd)} {stall.contrast()}"
        weight = HIGH if stall.odd[0].progress and stall.named else MEDIUM + 0.4
        return stall.finding(CAUSE, weight, summary, [cite(line, f"{who(stall.odd)} decided this alone")])
    summary = f"the ranks made different calls:{at_number(odd)} {stall.contrast(False)}"
    stray = stall.named and not at_boundary(odd) and not in_training_step(odd) and odd.op not in (None, rest.op)
    if stray:
        summary = f"{stall.subject} made a call{place(odd)} that the others do not:{at_number(odd)} {stall.contrast()}"
    weight = MEDIUM + 0.2 if stray else LOW + 0.1
    if {"buffer_sync", "evaluation"} <= odd.site.phases:
        weight += 0.6  # the first forward pass of an evaluation through the DDP wrapper still broadcasts
    return stall.finding(CAUSE, weight, summary, location=locate(odd.site.user_frames) if stray else None)
