"""Who holds the job up. What ranks say comes first, and what their silence suggests comes last."""

from ..timeline import Attempt, Process
from . import absence, disagreement, waits
from .stall import Stall, at_boundary, cite_call


def find_stall(attempt: Attempt) -> Stall | None:
    waiters = [process for process in attempt.processes if process.waits]
    if any(process.sample and process.sample.moved and process.wait.seq_num is None for process in waiters):
        return None
    # Of a rank's several lines, those without its prefix would count it twice.
    if any(process.rank is not None for process in waiters):
        waiters = [process for process in waiters if process.rank is not None]
    if not waiters:
        return absence.fewer_calls(attempt) or absence.fewer_launches(attempt)
    groups = list(attempt.groups.values())
    links = waits.links_of(attempt)
    stall = (
        next(filter(None, (disagreement.by_number(attempt, group) for group in groups)), None)
        or waits.idle_ranks(attempt, links)
        or waits.stopped_inside(attempt, links)
        or waits.cycle(links)
    )
    if stall:
        return stall
    apart = next(filter(None, (disagreement.by_site(attempt, group) for group in groups)), None)
    if apart and (any(map(at_boundary, filter(None, (apart.odd_call, apart.rest_call)))) or _clashed(waiters)):
        return apart
    if _clashed(waiters):
        return _without_suspect(attempt, waiters)
    candidates = [
        apart,
        absence.reported(attempt, waiters),
        absence.lone_rank0(attempt, waiters),
        absence.silent(attempt, waiters, links),
        absence.came_late(attempt, waiters),
        absence.still_working(attempt, waiters),
        absence.fewer_calls(attempt),
    ]
    found = [candidate for candidate in candidates if candidate]
    return max(found, key=lambda stall: stall.named) if found else _without_suspect(attempt, waiters)


def _clashed(waiters: list[Process]) -> bool:
    """A clash of calls ends the job at once, and a rank that is silent then was only killed before it could speak."""
    return any(process.wait.mismatch or process.echo("size_differs", "garbage_size") for process in waiters)


def _without_suspect(attempt: Attempt, waiters: list[Process]) -> Stall:
    cohort, call = absence.largest_cohort(waiters)
    group = attempt.groups.get(call.group or "")
    sure_of_size = attempt.world_size_known or bool(attempt.exits)
    everyone = sure_of_size and len(cohort) == attempt.world_size > 1 and not call.mismatch
    return Stall(
        "together" if everyone else "partial", waiters, [], False, False, group, call, None, [cite_call(cohort, call)]
    )
