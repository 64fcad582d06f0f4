"""What shows that certain ranks never made a call, apart from their silence."""

from collections import Counter
from enum import Enum, auto
from typing import NamedTuple

from ...events import Desync, Echo, Event, Progress, StuckWork
from ...timeline import DEFAULT_GROUP, Attempt, Call, Process, Tally
from ...timeline.facts import Cohort, Place, absent_cohorts, largest_cohort
from .waits import Link

_LEAST_TIMEOUT_S = 60
"""A monitored barrier's line gives no timeout, and a shorter bar would hardly outlast one."""
_BUFFERED_CALLS = 48
"""A killed process loses what C's stdio still held: up to 8 KB, or about this many COLL lines."""


class Witness(Enum):
    COUNTERS = auto()
    """The rank's own counters or dump."""
    REPORT = auto()
    """A monitored barrier, a desync report or a framework's coordinator."""
    UNANSWERED = auto()
    CLOCKS = auto()
    BAR = auto()
    TALLY = auto()
    LAUNCHES = auto()


class Testimony(NamedTuple):
    witness: Witness
    absent: Cohort
    waiting: Cohort
    event: Event
    is_firm: bool
    """Whether it is complete enough to be a ground."""


def _process(attempt: Attempt, rank: int) -> Process:
    return attempt.ranks.get(rank) or Process(rank)


def _alive(processes: list[Process]) -> Cohort:
    cohort = Cohort.joined(absent_cohorts(processes))
    return cohort if cohort.is_at({Place.LEFT}) else Cohort.absent(processes, Place.BUSY)


def by_counters(attempt: Attempt, links: list[Link]) -> Testimony | None:
    """Members that have nothing pending, and never made the call that others wait in."""
    idle = {member: link for link in reversed(links) for member in link.awaited if not member.waits}
    if not idle:
        return None
    link = next(link for link in links if any(member in idle for member in link.awaited))
    first = next(member for member in link.awaited if member in idle)
    counters = first.counters.get(link.group.name)
    event = counters.event if counters else first.alive
    assert event is not None
    return Testimony(Witness.COUNTERS, _alive([*idle]), link.cohort, event, _wait_nowhere(attempt, [*idle], link))


def _wait_nowhere(attempt: Attempt, idle: list[Process], link: Link) -> bool:
    """A dump signal's counters are the default group's. The rank may yet time out in another group."""
    if all(process.has_dump for process in idle):
        return True
    if len(attempt.groups) > 1:
        return False
    accounted = link.accounts_for_all and link.group.members is not None
    # Where one rank waits and others are unseen, the waiter may be the one that strayed.
    return (accounted or len(link.waiters) > 1) if len(idle) == 1 else accounted and bool(attempt.exits)


def by_others(attempt: Attempt, waiters: list[Process]) -> Testimony | None:
    sources = (_by_report, _by_no_answer, _by_clocks, _by_bar)
    found = [testimony for source in sources if (testimony := source(attempt, waiters))]
    return max(found, key=lambda testimony: testimony.is_firm, default=None)


def _by_report(attempt: Attempt, waiters: list[Process]) -> Testimony | None:
    reports = [each for each in attempt.absentees if not getattr(each[0], "joined", False)]
    if not reports:
        return None
    event, ranks = max(reports, key=lambda each: len(each[1]))
    absent = [process for rank in ranks if _was_not_held_up(process := _process(attempt, rank), waiters[0])]
    late = set(absent)
    waiters = [process for process in waiters if process not in late]
    if not absent or not waiters:
        return None
    place = Place.BUSY if any(process.waits or process.sample for process in absent) else Place.SILENT
    cohort = _alive(absent) if all(process.left for process in absent) else Cohort.absent(absent, place)
    # A desync report names whoever did not join, even a call that rank 0 made by mistake.
    is_firm = not isinstance(event, Desync) or [process.rank for process in waiters] != [0]
    return Testimony(Witness.REPORT, cohort, largest_cohort(waiters), event, is_firm)


def _was_not_held_up(process: Process, waiter: Process) -> bool:
    """A rank that shows the same call site only came late. One that waits elsewhere was held up in turn."""
    return not process.waits or bool(process.wait.frames and process.wait.frames == waiter.wait.frames)


def _by_no_answer(attempt: Attempt, waiters: list[Process]) -> Testimony | None:
    """In a monitored barrier the others first send to rank 0, so only a timeout in that send shows its absence."""
    unanswered = {process: echo for process in waiters if (echo := _timed_out_in_send(process))}
    first = _process(attempt, 0)
    if not unanswered or first.echo("timeout") or any(each.wait.group != DEFAULT_GROUP for each in unanswered):
        return None
    event = next(iter(unanswered.values()))
    return Testimony(Witness.UNANSWERED, _alive([first]), largest_cohort([*unanswered]), event, True)


def _timed_out_in_send(process: Process) -> Echo | None:
    timeout = process.echo("timeout") if process.echo("barrier_reached") else None
    return timeout if timeout and timeout.direction == "send" else None


def _by_clocks(attempt: Attempt, waiters: list[Process]) -> Testimony | None:
    """A rank that was still printing when the others' time ran out, and then found them gone."""
    timeout_ms = min(filter(None, (process.wait.timeout_ms for process in waiters)), default=None)
    if timeout_ms is None or len(waiters) < 2 or not all(map(_last_clock, waiters)):
        return None
    *others, late = sorted(waiters, key=_last_clock)
    gap = _last_clock(late) - _last_clock(others[-1])
    if gap < timeout_ms / 1000 or late.wait.timeout_ms or isinstance(late.wait.event, StuckWork):
        return None
    return Testimony(Witness.CLOCKS, _alive([late]), largest_cohort(others), late.progress[-1], True)


def _last_clock(process: Process) -> int:
    return (process.progress[-1].origin.clock or 0) if process.progress else 0


def _by_bar(attempt: Attempt, waiters: list[Process]) -> Testimony | None:
    """The main process draws the progress bar. If it ran through the wait, rank 0 was not waiting."""
    if not attempt.progress or any(process.rank in (0, None) for process in waiters):
        return None
    cohort = largest_cohort(waiters)
    assert cohort.call
    bars = [line for line in attempt.progress if line.is_bar and line.origin.file == cohort.call.event.origin.file]
    if (bar := _bar_at(cohort.call.event, bars)) is None:
        return None
    is_firm = _spans_the_wait(bar, cohort.call, bars)
    event = _moved_on(bar, bars) or (bar if is_firm else None)
    return Testimony(Witness.BAR, _alive([_process(attempt, 0)]), cohort, event, is_firm) if event else None


def _lines_between(first: Event, second: Event) -> int:
    return (second.origin.line or 0) - (first.origin.line or 0)


def _bar_at(timeout: Event, bars: list[Progress]) -> Progress | None:
    return next(
        (bar for bar in reversed(bars) if 0 <= _lines_between(bar, timeout) <= 2 and bar.step != bar.total), None
    )


def _moved_on(bar: Progress, bars: list[Progress]) -> Progress | None:
    later = (each for each in bars if _lines_between(bar, each) > 0 and each.total == bar.total)
    return next((each for each in later if (each.step or 0) > (bar.step or 0)), None)


def _spans_the_wait(bar: Progress, call: Call, bars: list[Progress]) -> bool:
    if bar.activity == "preparing" and isinstance(call.event, Echo) and call.event.kind == "barrier_reached":
        return (bar.elapsed_s or 0) >= _LEAST_TIMEOUT_S
    waited = (getattr(call.event, "ran_ms", None) or call.timeout_ms or 0) / 1000
    return _is_own_work(bar, bars) and 0.9 * waited <= (bar.elapsed_s or 0) <= 1.05 * waited


def _is_own_work(bar: Progress, bars: list[Progress]) -> bool:
    after_training = bar.epoch is None and any(b.step == b.total and _lines_between(b, bar) == 1 for b in bars)
    return after_training or bar.activity in ("evaluating", "preparing", "working")


def by_tally(attempt: Attempt) -> Testimony | None:
    """NCCL's COLL lines, counted. They show what each CPU issued, and never what finished."""
    if any(process.waits for process in attempt.unnamed):
        return None
    found = map(_fewer_calls, sorted(attempt.tallies.values(), key=len, reverse=True))
    return next(filter(None, found), None)


def _fewer_calls(tallies: dict[Process, Tally]) -> Testimony | None:
    usual, count = [*Counter(tally.total for tally in tallies.values()).most_common(1), (0, 0)][0]
    behind = {process: tally for process, tally in tallies.items() if tally.total < usual and not process.waits}
    if not 0 < len(behind) < count:
        return None
    return _weigh_tallies(behind, {p: tally for p, tally in tallies.items() if tally.total == usual}, len(tallies))


def _weigh_tallies(behind: dict[Process, Tally], rest: dict[Process, Tally], members: int) -> Testimony | None:
    own, usual = next(iter(behind.values())), next(iter(rest.values()))
    # A file that goes on to the common end for another rank was not merely cut short.
    uncut = _files(behind) <= _files(rest)
    if uncut and usual.total - max(tally.total for tally in behind.values()) <= _BUFFERED_CALLS:
        return None
    call = Call(usual.tail[-1], op=usual.tail[-1].op.upper())
    waiting = Cohort.waiting([(process, call) for process in rest])
    is_firm = uncut and members == usual.tail[-1].nranks
    absent = Cohort.absent([*behind], Place.SILENT if is_firm else Place.UNSEEN)
    return Testimony(Witness.TALLY, absent, waiting, own.tail[-1], is_firm)


def _files(tallies: dict[Process, Tally]) -> set[str]:
    return {tally.tail[-1].origin.file for tally in tallies.values()}


def by_launches(attempt: Attempt) -> Testimony | None:
    """One `ncclras` report. Counts differ in a running job too, so it gives only a suspect."""
    counts = {row.count for row, _ in attempt.launches}
    behind = [(row, p) for row, p in attempt.launches if row.count == min(counts) and row.comm_rank is not None]
    if len(counts) < 2 or not behind:
        return None
    absent = Cohort.absent([process or Process(pid=row.pid, host=row.host) for row, process in behind])
    waiting = Cohort([], frozenset({Place.SOME_CALL}), Call(attempt.launches[0][0]))
    return Testimony(Witness.LAUNCHES, absent, waiting, behind[0][0], False)
