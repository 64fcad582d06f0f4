"""The first collectives hang although every rank made them. NCCL's own errors for this are in failures.py."""

from ...timeline import Attempt
from ..findings import LOW, MEDIUM, POSSIBLE, Finding
from ..stall import Stall
from ..wording import call_in_words

FIRST_CALLS = 8
"""DDP's and FSDP's start-up calls come before the first large transfer."""


def judge(attempt: Attempt, stall: Stall) -> Finding | None:
    call = stall.odd_call if stall.pattern == "behind" else stall.rest_call
    if not call or call.seq_num is None or call.mismatch or attempt.uses_gloo:
        return None
    if stall.pattern not in ("together", "behind", "partial", "absent") or (stall.pattern == "absent" and stall.named):
        return None
    if call.seq_num > FIRST_CALLS or any(
        line.step and not line.activity and line.step != line.total for line in attempt.progress
    ):
        return None
    together = stall.pattern == "together"
    weight = MEDIUM + 0.2 if together else LOW + 0.1 if len(stall.rest) > 2 and attempt.world_size_known else POSSIBLE
    summary = (
        f"the job hung at its very start, in {call_in_words(call)} (collective #{call.seq_num})"
        f"{' that every rank had entered' if together else ''}, so the GPUs probably cannot exchange data"
    )
    finding = stall.finding("transport_setup", weight, summary, action="fix_setup")
    finding.all_ranks, finding.kind = together, "first_collective"
    if stall.pattern == "absent":
        finding.suspects = []
    return finding
