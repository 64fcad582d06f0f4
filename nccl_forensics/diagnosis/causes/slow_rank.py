"""A rank is alive, but busy or stuck outside collectives."""

from ...events import Progress
from ...timeline import Attempt, State, site_of
from ..absence import last_activity
from ..findings import HEDGE, HIGH, LOW, MEDIUM, POSSIBLE, Evidence, Finding, cite, locate
from ..stall import Stall
from ..wording import at_number, call_in_words, duration, verb, who

CAUSE = "slow_rank"
_DOING = {
    "saving": "saving", "evaluating": "evaluating", "evaluation": "evaluating", "preparing": "preparing data",
    "loading": "loading data",
}  # fmt: skip


def judge(attempt: Attempt, stall: Stall) -> Finding | None:
    call = stall.rest_call
    if stall.pattern == "partial" and call and not call.mismatch:
        return stall.finding(
            CAUSE, POSSIBLE, "a rank that is not in these logs was busy or stuck", action="collect_more"
        )
    if stall.pattern != "absent" or not call or all(process.state is State.EXITED for process in stall.odd):
        return None
    first = stall.odd[0]
    evidence: list[Evidence] = []
    doing, location = None, None
    weight = (MEDIUM if stall.firm else LOW + 0.2) if stall.named else POSSIBLE + 0.2
    if first.sample:
        site = site_of(first.sample.frames)
        doing, location = _DOING.get(site.phase or ""), locate(site.user_frames)
        inner = first.sample.frames[-1]
        evidence.append(
            cite(
                first.sample,
                f"{who([first])} is outside any collective, in {inner.function} ({inner.file}:{inner.line})",
            )
        )
        weight = HIGH if stall.named and first.sample.moved is False else max(weight, LOW + 0.2)
    elif line := last_activity(attempt, first):
        doing, weight = _DOING[line.activity or ""], weight + 0.8
        evidence.append(cite(line, f"{who([first])} had started {doing}, and does not say that it finished"))
    if first.alive and not stall.firm and not (evidence and evidence[0].line == first.alive.origin.place[1]):
        evidence.append(cite(first.alive, f"{who([first])} was still alive"))
        weight += 0.8 if stall.named or isinstance(first.alive, Progress) else 0
    against = []
    waiters = [process for process in stall.rest if process.waits]
    if waiters and waiters[0].echo("closed") and not any(process.wait.timeout_ms for process in waiters):
        weight = POSSIBLE
        against.append("the waiting ranks lost a connection, and did not time out")
    waited = f" {duration(call.timeout_ms / 1000)}" if call.timeout_ms else ""
    state = f"may still have been {doing}" if doing else "may have been busy or stuck outside collectives"
    summary = (
        f"{who(stall.rest)} waited{waited} in {call_in_words(call)}{at_number(call)} for {who(stall.odd)}, "
        f"which {state}"
    )
    if stall.named:
        others = [process for process in stall.rest if not process.waits or process.wait.group == call.group]
        missed = "came too late to" if first.waits else "never reached"
        why = f"still {doing}" if doing else "busy or stuck outside collectives"
        summary = (
            f"{who(stall.odd)} {missed} {call_in_words(call)}{at_number(call)}, where {who(others)} waited{waited}; "
            f"{verb(stall.odd, 'it was', 'they were')}{HEDGE} {why}"
        )
    moving = bool(first.sample and first.sample.moved)
    came_in_the_end = bool(first.waits) or isinstance(first.alive, Progress)
    working = came_in_the_end or moving or doing in ("saving", "evaluating", "preparing data")
    action = "raise_timeout" if working else "fix_code" if location else "collect_more"
    finding = stall.finding(
        CAUSE, min(weight, HIGH if first.sample else HIGH - 0.1), summary, evidence, against, action, location
    )
    finding.outcome = "unfinished" if moving else "failed"  # it is slow, and the job may yet go on
    return finding
