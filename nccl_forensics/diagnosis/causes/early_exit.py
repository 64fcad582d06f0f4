"""A rank finished cleanly while others still needed it."""

from ...timeline import Attempt, State
from ..findings import HIGH, LOW, MEDIUM, POSSIBLE, Finding, cite, precedes
from ..stall import Stall
from ..wording import at_number, call_in_words, who

CAUSE = "early_exit"


def judge(attempt: Attempt, stall: Stall) -> Finding | None:
    call = stall.rest_call
    if stall.pattern == "lone":
        return stall.finding(CAUSE, POSSIBLE, "the other ranks finished while rank 0 still needed them")
    if stall.pattern not in ("absent", "partial") or not call:
        return None
    needed = f"while {who(stall.rest)} still needed it in {call_in_words(call)}{at_number(call)}"
    summary = f"{stall.subject} finished and left {needed}"
    if left := next((process.left for process in stall.odd if process.state is State.EXITED), None):
        lost = any(process.echo("closed") for process in stall.rest)
        weight = HIGH if lost and stall.named else MEDIUM
        return stall.finding(CAUSE, weight, summary, [cite(left, f"{who(stall.odd)} ended without an error")])
    finished = [line for line in attempt.progress[-6:] if line.activity == "finished" and precedes(line, call.event)]
    if finished and stall.pattern == "partial" and not call.timeout_ms:
        return stall.finding(CAUSE, LOW + 0.3, summary, [cite(finished[-1], "one process had finished")])
    waiters = [process for process in stall.rest if process.waits]
    if stall.pattern == "absent" and waiters and all(p.echo("closed") and not p.wait.timeout_ms for p in waiters):
        against = ["a crash that leaves no message closes the connection too"]
        return stall.finding(CAUSE, LOW + 0.5 if stall.named else POSSIBLE, summary, against=against)
    return None
