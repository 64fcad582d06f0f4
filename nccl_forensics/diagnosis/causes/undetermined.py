"""What can still be said of a stall that no cause explains."""

from ...timeline import Attempt
from ..findings import LOW, Finding
from ..stall import Stall
from ..wording import at_number, call_in_words, verb, who


def judge(attempt: Attempt, stall: Stall) -> Finding | None:
    call = stall.odd_call or stall.rest_call
    assert call
    where = f"{call_in_words(call)}{at_number(call)}"
    kind, live = None, None
    if stall.pattern == "together" and call.seq_num is not None:
        summary = f"every rank waits in {where}, so none is missing; a link or a GPU may have stalled"
        kind = "transport"
    elif live := bool(stall.rest) and all(process.sample and process.sample.moved is False for process in stall.rest):
        summary = f"{who(stall.rest)} stood in {where} in every sample, which fits a very long step as well as a hang"
    elif stall.pattern == "together":
        summary = f"every rank gave up in {where}, and the log does not show which was late"
    elif stall.pattern == "behind":
        summary = (
            f"{who(stall.odd)} entered {where} and never finished it, "
            f"though {who(stall.rest)} did; a GPU or a link may have stalled"
        )
        kind = "stopped_inside"
    elif stall.pattern == "absent":
        summary = (
            f"{who(stall.rest)} waited in {where}; {who(stall.odd)} may be missing from it, but the log cannot tell"
        )
    elif stall.rest and stall.rest[0].echo("watchdog_stuck"):
        summary = (
            f"the watchdog of {who(stall.rest)} was itself blocked, "
            "and the log does not show which rank held the job up"
        )
        kind = "heartbeat"
    elif stall.rest and not call.timeout_ms and (closed := stall.rest[0].echo("closed")):
        peer = attempt.hosts_by_address.get(closed.peer or "", closed.peer)
        summary = (
            f"{who(stall.rest)} lost a peer{f' on {peer}' if peer else ''} that ended first, "
            "and that peer's error is not in these logs"
        )
    else:
        waiters = stall.rest or stall.odd or [attempt.ranks[0]]
        place = call.group, call.seq_num
        waiters = [p for p in waiters if p.waits and (p.wait.group, p.wait.seq_num) == place] or waiters
        summary = f"{who(waiters)} {verb(waiters, 'waits', 'wait')} in {where}, and the log does not show for whom"
    finding = stall.finding("undetermined", LOW - 0.05, summary, action="collect_more")
    finding.all_ranks, finding.kind = stall.pattern == "together", kind
    finding.outcome = "unfinished" if live else "failed"
    return finding
