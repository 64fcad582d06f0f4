"""Forward or backward took a different path on some rank. DDP's own error for this is in failures.py."""

from ...timeline import Attempt
from ..findings import HIGH, LOW, MEDIUM, POSSIBLE, Finding, cite
from ..stall import Stall, in_training_step, is_sharded
from ..wording import at_number

CAUSE = "divergent_graph"


def judge(attempt: Attempt, stall: Stall) -> Finding | None:
    odd, rest = stall.odd_call, stall.rest_call
    warning = attempt.notices.get("trace_invalidated")
    evidence = [cite(warning, "ZeRO-3 met another module than in earlier steps")] if warning else []
    if stall.pattern == "elsewhere" and odd and rest:
        both = (odd, rest)
        inside_model = all(
            call.site.phases & {"forward", "backward"} and call.site.phase != "evaluation" for call in both
        )
        if all(map(is_sharded, both)):
            weight = HIGH if warning else MEDIUM if odd.op == rest.op else LOW + 0.3
        elif all(map(in_training_step, both)) and odd.op == rest.op != "BROADCAST":
            weight = MEDIUM
        elif inside_model and odd.site.key != rest.site.key:
            weight = MEDIUM + 0.3
        else:
            return None
        summary = f"{stall.subject} took another path through the model:{at_number(odd)} {stall.contrast()}"
        return stall.finding(CAUSE, weight, summary, evidence)
    if warning and stall.pattern in ("partial", "behind", "together"):
        return stall.finding(CAUSE, LOW + 0.4, "ranks ran different modules under ZeRO-3", evidence)
    if rest and rest.mismatch and rest.site.phases & {"forward", "backward"}:
        return stall.finding(CAUSE, POSSIBLE + 0.3, "ranks took different paths through the model")
    return None
