"""Naming a rank from what others say of it, or from its silence. Most false blame would start here."""

from collections import Counter

from ..events import Absentees, Echo, Progress, Stopped, StuckWork
from ..timeline import DEFAULT_GROUP, Attempt, Call, Process, State, site_of
from .findings import cite
from .stall import Link, Stall, at_boundary, cite_call, is_sharded, said
from .waits import chain_from, is_stray
from .wording import duration, ranks_in_words, verb, who

_BUFFERED_CALLS = 48
"""A killed process loses what C's stdio still held: up to 8 KB, or about this many COLL lines."""
_MAX_SUSPECTS = 4096
_PROMPT_WATCHDOG_MS = 200
"""The watchdog looks every 100 ms. Before its lines had a global rank, it slept for up to 10 s."""


def largest_cohort(waiters: list[Process]) -> tuple[list[Process], Call]:
    key = Counter((p.wait.group, p.wait.seq_num) for p in waiters).most_common(1)[0][0]
    cohort = [process for process in waiters if (process.wait.group, process.wait.seq_num) == key]
    return cohort, max((process.wait for process in cohort), key=lambda call: (call.op is not None, bool(call.frames)))


def _stall(attempt: Attempt, pattern: str, waiters: list[Process], odd: list[Process], named: bool) -> Stall:
    cohort, call = largest_cohort(waiters)
    group = attempt.groups.get(call.group or "")
    return Stall(pattern, waiters, odd, named, False, group, call, None, [cite_call(cohort, call)])


def _process(attempt: Attempt, rank: int) -> Process:
    return attempt.ranks.get(rank) or Process(rank)


def reported(attempt: Attempt, waiters: list[Process]) -> Stall | None:
    """A monitored barrier or a desync report names ranks that print nothing themselves."""
    reports = [each for each in attempt.absentees if not getattr(each[0], "joined", False)]
    if reports:
        event, ranks = max(reports, key=lambda each: len(each[1]))
        absent = [_process(attempt, rank) for rank in ranks]
        # A rank that shows the same call site only came late. One that waits elsewhere was held up in turn.
        absent = [p for p in absent if not p.waits or (p.wait.frames and p.wait.frames == waiters[0].wait.frames)]
        late = set(absent)
        if not absent or not (waiters := [process for process in waiters if process not in late]):
            return None
        stall = _stall(attempt, "absent", waiters, absent, named=True)
        assert stall.rest_call
        outnumbered = len(absent) >= max(len(waiters), attempt.world_size - len(absent))
        stall.named = not (outnumbered and is_stray(waiters, stall.rest_call))
        stall.firm = True
        source = "the monitored barrier" if isinstance(event, Absentees) else "the desync report"
        if event is stall.rest_call.event:
            stall.evidence[0] = cite_call(waiters, stall.rest_call, f"; {who(absent)} did not arrive")
        else:
            stall.evidence.append(cite(event, f"{source} names {who(absent)}"))
        return stall
    # The other ranks first send to rank 0, so only a timeout in that send shows that rank 0 never came.
    unanswered = [
        p for p in waiters if p.echo("barrier_reached") and getattr(p.echo("timeout"), "direction", "") == "send"
    ]
    first = _process(attempt, 0)
    if unanswered and not first.echo("timeout") and all(p.wait.group == DEFAULT_GROUP for p in unanswered):
        stall = _stall(attempt, "absent", unanswered, [first], named=True)
        stall.firm = True
        stall.evidence.append(cite(unanswered[0].echo("timeout") or unanswered[0].wait.event, "rank 0 never answered"))
        return stall
    return None


def lone_rank0(attempt: Attempt, waiters: list[Process]) -> Stall | None:
    if [process.rank for process in waiters] != [0] or attempt.losses:
        return None
    call = waiters[0].wait
    others = [_process(attempt, rank) for rank in range(1, min(attempt.world_size, _MAX_SUSPECTS))]
    sign = attempt.notices.get("training_ended") or said(attempt, waiters, "finished")
    if is_sharded(call):
        sign = attempt.notices.get("state_dict_gather") or said(attempt, waiters, "saving") or sign
    elif not at_boundary(call):
        return None
    gone = (
        len(others) > 1 and all(other.state in (State.SILENT, State.EXITED) for other in others) and bool(attempt.exits)
    )
    # If an NCCL error ended rank 0 before any time was up, ranks that the launcher then stopped may have waited too.
    failed_early = isinstance(call.event, StuckWork) and not call.event.timed_out
    gone &= not (failed_early and attempt.events.only(Stopped))
    if len(others) == 1 and others[0].state is not State.UNSEEN and not gone and not sign:
        return None
    stall = _stall(attempt, "lone", waiters, waiters, named=bool(sign) or gone)
    stall.odd_call, stall.rest, stall.odd = call, [], waiters if stall.named else []
    if sign:
        stall.evidence.append(cite(sign, "rank 0 had left the training loop"))
    if gone:
        stall.evidence.append(cite(attempt.exits[-1], f"the job ends, and {who(others)} reported nothing"))
    return stall


def silent(attempt: Attempt, waiters: list[Process], links: list[Link]) -> Stall | None:
    """Absence tells only when every other rank reports, and this rank's report would have been here."""
    reporting = {process.rank for process in waiters}
    if None in reporting or attempt.losses or attempt.world_size - len(reporting) > _MAX_SUSPECTS:
        return None
    missing = [_process(attempt, rank) for rank in range(attempt.world_size) if rank not in reporting]
    if not missing:
        return None
    left = [process for process in missing if process.state is State.EXITED]
    if left and len(left) <= len(waiters):
        # One that left against one that waits may be the last two of many, and then the waiter had more to do.
        return _stall(attempt, "absent", waiters, left, named=len(left) < len(waiters) or attempt.world_size_known)
    if len(missing) > len(waiters) or (
        len(waiters) == 1 and missing[0].state is State.UNSEEN and not attempt.world_size_known
    ):
        return None
    stall = _stall(attempt, "absent", waiters, missing, named=False)
    assert stall.rest_call
    if len(missing) == 1 and missing[0].state in (State.SILENT, State.BUSY):
        (process,) = missing
        whole_job = attempt.world_size_known or bool(attempt.exits) or (process.rank == 0 and len(waiters) >= 3)
        # Nodes have even numbers of GPUs, so an odd count across nodes means that the last rank was never seen.
        whole_job &= attempt.world_size_known or not (attempt.world_size % 2 and _spans_nodes(attempt))
        # A subgroup's missing member may be on any node, so it takes the whole job to say who it is.
        whole_job &= attempt.world_size_known or len(waiters) > 2 or DEFAULT_GROUP in attempt.groups
        samples_only = all(p.wait.event is p.sample for p in waiters)
        outside = process.sample is None or site_of(process.sample.frames).phase not in (None, "forward")
        stall.named = whole_job and _a_group_lacks_a_member(attempt, waiters) and (outside or len(waiters) > 1)
        stall.named &= not is_stray(waiters, stall.rest_call) and (process.sample is not None or not samples_only)
        stall.named &= not _may_be_a_waiter(attempt, process, waiters)
        stall.firm = process.sample is not None
        if stall.named:
            short = [link._replace(awaited=missing) for link in links if _lacks_a_member(link)]
            stall.chain = chain_from(missing, [*short[:1], *links])
    if not stall.firm:
        has = verb(missing, "has", "have")
        supplied = all(process.state is not State.UNSEEN for process in missing)
        stall.notes.append(f"{who(missing)} printed no timeout" if supplied else f"{who(missing)} {has} no report here")
    return stall


def _spans_nodes(attempt: Attempt) -> bool:
    return any(process.local_rank not in (None, rank) for rank, process in attempt.ranks.items())


def _may_be_a_waiter(attempt: Attempt, process: Process, waiters: list[Process]) -> bool:
    """Whether the rank may have waited like the rest, and not come to say so."""
    if process.sample or process.state is State.BUSY:
        return False
    lost = [echo for waiter in waiters if not waiter.wait.timeout_ms and (echo := waiter.echo("closed"))]
    if len(lost) == len(waiters) and not attempt.world_size_known:
        # Unless the connections were within this host, the peer that left may be on a node that is not seen.
        # A lone waiter may have outlasted any number of peers, of which the launcher says nothing.
        return (len(waiters) == 1 and not process.stopped) or not all(
            (echo.peer or "").startswith(("127.", "::1")) for echo in lost
        )
    if len(waiters) == 1 and isinstance(waiters[0].wait.event, StuckWork) and not attempt.exits:
        return True  # the log may stop between the two ranks' timeouts
    # Old watchdogs look so seldom that torchrun can kill a waiter before its own has looked.
    reports = (waiter.wait.event for waiter in waiters)
    old = [report for report in reports if isinstance(report, StuckWork) and report.speaker.rank is None]
    late_ms = max(((report.ran_ms or 0) - (report.timeout_ms or 0) for report in old), default=0)
    by_torchrun = any(exit.launcher in ("torchrun", "summary") for exit in attempt.exits)
    seldom = late_ms > _PROMPT_WATCHDOG_MS or any(report.numel_in is None for report in old)
    seldom |= len(old) == len(waiters) == 1  # one report may be prompt by chance
    return seldom and (by_torchrun or (attempt.world_size_known and not attempt.exits))


def _lacks_a_member(link: Link) -> bool:
    return len(link.group.waiters) < link.group.least_size


def _a_group_lacks_a_member(attempt: Attempt, waiters: list[Process]) -> bool:
    """Otherwise the waiters are stuck among themselves, and the silent rank has no part in it."""
    if any(process.wait.group is None for process in waiters):
        return False
    groups = attempt.groups.values()
    full = [group for group in groups if len(group.waiters) >= group.least_size]
    # Such a group waits for nothing else, so something other than a missing rank has stopped it.
    stuck_by_itself = any(len(each.waiters) > 2 and all(len(p.waits) == 1 for p in each.waiters) for each in full)
    return len(full) < len(groups) and not stuck_by_itself


def still_working(attempt: Attempt, waiters: list[Process]) -> Stall | None:
    """The main process draws the progress bar. If it ran through the wait, rank 0 was not waiting."""
    if any(process.rank in (0, None) for process in waiters):
        return None
    cohort, call = largest_cohort(waiters)
    origin = call.event.origin
    bars = [p for p in attempt.progress if p.is_bar and p.origin.file == origin.file and p.step != p.total]
    before = [bar for bar in bars if (bar.origin.line or 0) <= (origin.line or 0)]
    if not before or (origin.line or 0) - (before[-1].origin.line or 0) > 2:
        return None
    bar = before[-1]
    later = next((b for b in bars[len(before) :] if b.total == bar.total and (b.step or 0) > (bar.step or 0)), None)
    waited = (getattr(call.event, "ran_ms", None) or call.timeout_ms or 0) / 1000
    finished = [p for p in attempt.progress if p.is_bar and p.step == p.total and p.origin.file == origin.file]
    after_training = bar.epoch is None and any((bar.origin.line or 0) - (p.origin.line or 0) == 1 for p in finished)
    own_work = after_training or bar.activity in ("evaluating", "preparing")
    spans_the_wait = own_work and 0.9 * waited <= (bar.elapsed_s or 0) <= 1.05 * waited
    unanswered = bar.activity == "preparing" and isinstance(call.event, Echo) and call.event.kind == "barrier_reached"
    if not (later or spans_the_wait or unanswered):
        return None
    first = _process(attempt, 0)
    first.alive = later or bar
    return _stall(attempt, "absent", cohort, [first], named=spans_the_wait or unanswered)


def came_late(attempt: Attempt, waiters: list[Process]) -> Stall | None:
    """A rank that was still printing when the others' time ran out, and then found them gone."""
    timeouts = [process.wait.timeout_ms for process in waiters if process.wait.timeout_ms]
    clocks = {p: p.progress[-1].origin.clock for p in waiters if p.progress and p.progress[-1].origin.clock is not None}
    if not timeouts or len(clocks) < max(2, len(waiters)):
        return None
    *_, runner_up, late = sorted(clocks, key=lambda process: clocks[process] or 0)
    gap = (clocks[late] or 0) - (clocks[runner_up] or 0)
    if gap < min(timeouts) / 1000 or late.wait.timeout_ms or isinstance(late.wait.event, StuckWork):
        return None
    stall = _stall(attempt, "absent", [process for process in waiters if process is not late], [late], named=True)
    stall.evidence.append(cite(late.progress[-1], f"{who([late])} was still at work {duration(gap)} after the others"))
    return stall


def fewer_calls(attempt: Attempt) -> Stall | None:
    """NCCL's COLL lines, counted. They show what each CPU issued, and never what finished."""
    for tallies in sorted(attempt.tallies.values(), key=len, reverse=True):
        totals = Counter(tally.total for tally in tallies.values())
        usual, count = max(totals.items(), key=lambda item: item[1], default=(0, 0))
        behind = [process for process, tally in tallies.items() if tally.total < usual and not process.waits]
        if not behind or count <= len(behind) or any(process.waits for process in attempt.unnamed):
            continue
        rest = [process for process, tally in tallies.items() if tally.total == usual]
        last, own_last = tallies[rest[0]].tail[-1], tallies[behind[0]].tail[-1]
        lag = usual - max(tallies[process].total for process in behind)
        # A file that goes on to the common end for another rank was not merely cut short.
        complete = {tallies[process].tail[-1].origin.file for process in rest}
        uncut = all(tallies[process].tail[-1].origin.file in complete for process in behind)
        if lag <= _BUFFERED_CALLS and uncut:
            continue
        evidence = [
            cite(own_last, f"the last of {tallies[behind[0]].total:,} calls by {who(behind[:1])}"),
            cite(last, f"{who(rest)} made {usual:,} calls on this communicator"),
        ]
        call = Call(last, op=last.op.upper())
        named = uncut and len(tallies) == last.nranks and all(process.rank is not None for process in behind)
        return Stall("absent", rest, behind, named, False, None, call, None, evidence)
    return None


def fewer_launches(attempt: Attempt) -> Stall | None:
    """One `ncclras` report. Counts differ in a running job too, so it gives only a suspect."""
    rows = [row for row, _ in attempt.launches]
    if len({row.count for row in rows}) < 2:
        return None
    lowest = min(row.count for row in rows)
    behind = [(row, process) for row, process in attempt.launches if row.count == lowest and row.comm_rank is not None]
    if not behind:
        return None
    odd = [process or Process(pid=row.pid, host=row.host) for row, process in behind]
    numbers = ranks_in_words([row.comm_rank or 0 for row, _ in behind])
    evidence = [cite(behind[0][0], f"{numbers} of this communicator launched the fewest operations")]
    return Stall("absent", [], odd, False, False, None, Call(rows[0]), None, evidence)


def last_activity(attempt: Attempt, process: Process) -> Progress | None:
    """What the rank last said that it was starting."""
    found = said(attempt, [process], "saving", "evaluating", "preparing", within=1)
    return found if isinstance(found, Progress) and not (found.is_bar and found.step == found.total) else None
