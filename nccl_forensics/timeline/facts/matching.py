"""Whether two ranks are in the same call, and where their stacks part."""

from collections import defaultdict
from enum import Enum, auto

from ...events import Echo
from ..model import Call, Group, Process
from .cohorts import Cohort, waiting_cohorts
from .places import Place, places_of

_SIZED_OPS = {
    "ALLREDUCE", "BROADCAST", "REDUCE", "ALLGATHER", "_ALLGATHER_BASE", "_REDUCE_SCATTER_BASE", "COALESCED",
}  # fmt: skip
_NEXT_LINES = 2
_SCALAR_BYTES = 16
_BUCKET_BYTES = 1024
_REDUCTIONS = {Place.METRIC, Place.EVALUATION}


class Likeness(Enum):
    SAME_SITE = auto()
    SAME_OP = auto()
    """No stack says whether it is one call site."""
    OTHER_CALL = auto()
    UNKNOWN = auto()


class Fork(Enum):
    """Where one stack stands against another, in the function where they part."""

    NEXT_LINE = auto()
    FURTHER = auto()
    EARLIER = auto()
    UNKNOWN = auto()


def likeness(call: Call, other: Call) -> Likeness:
    if call.site.user_frames and other.site.user_frames:
        return Likeness.SAME_SITE if call.site.key == other.site.key else Likeness.OTHER_CALL
    if call.op is None or other.op is None:
        return Likeness.UNKNOWN
    return Likeness.SAME_OP if call.op == other.op and call.is_barrier == other.is_barrier else Likeness.OTHER_CALL


def is_nearly_right(abort: Echo) -> bool:
    """Different calls seldom have sizes so close, unless both are of scalars."""
    return _SCALAR_BYTES < (abort.expected or 0) < (abort.received or 0) < 1.5 * (abort.expected or 0)


def fork(call: Call, other: Call) -> Fork:
    for mine, theirs in zip(call.site.user_frames, other.site.user_frames, strict=False):
        if mine.function != theirs.function:
            break
        if lines := mine.line - theirs.line:
            return Fork.EARLIER if lines < 0 else Fork.NEXT_LINE if lines <= _NEXT_LINES else Fork.FURTHER
    return Fork.UNKNOWN


def by_call(group: Group) -> list[Cohort]:
    """The different calls under the lowest SeqNum that has any."""
    at: dict[int, list[tuple[Process, Call]]] = defaultdict(list)
    for process in group.waiters:
        if call := _numbered_call(process, group.name):
            at[call.seq_num or 0].append((process, call))
    return next((cohorts for _, calls in sorted(at.items()) if len(cohorts := _by_signature(calls)) > 1), [])


def _numbered_call(process: Process, group: str) -> Call | None:
    for call in process.waits:
        if call.group == group and not call.is_point_to_point:
            return call if (call.seq_num is not None or call.mismatch) and (call.op or call.hearsay) else None
    return None


def _by_signature(calls: list[tuple[Process, Call]]) -> list[Cohort]:
    if any(call.mismatch for _, call in calls):
        return _without_vague(waiting_cohorts((p, call, (call.op, call.shape, call.dtype)) for p, call in calls))
    sized = all(call.numel is not None or call.is_barrier for _, call in calls)
    return waiting_cohorts((process, call, _signature(call, sized)) for process, call in calls)


def _without_vague(cohorts: list[Cohort]) -> list[Cohort]:
    """A peer's "some tensor" may be the very call that another rank describes in full."""
    return [each for each in cohorts if len(cohorts) == 2 or not (each.call and each.call.hearsay and not each.call.op)]


def _signature(call: Call, sized: bool) -> object:
    op = call.op or ""
    if op == "BARRIER":
        return "ALLREDUCE", 1 if sized else None
    family = "COALESCED" if "COALESCED" in op else "ALLTOALL" if "ALLTOALL" in op else op
    return family, call.numel if sized and op in _SIZED_OPS else None


def by_site(group: Group, despite_numbers: bool = False) -> list[Cohort]:
    """The different call sites, where nothing gives a SeqNum."""
    calls = [(process, process.wait) for process in group.waiters if process.wait.frames]
    if any(_differs_by_design(call) or (call.seq_num is not None and not despite_numbers) for _, call in calls):
        return []
    whole = all(call.site.from_entry_point for _, call in calls)
    cohorts = waiting_cohorts((process, call, _site_key(process, call, whole)) for process, call in calls)
    return _with_aborted(group, cohorts)


def _differs_by_design(call: Call) -> bool:
    """Pipeline stages and subgroups stand in different places."""
    return call.is_point_to_point or "subgroup" in call.site.phases


def _site_key(process: Process, call: Call, whole: bool) -> object:
    places = places_of(process, call)
    if call.is_barrier and "metric" not in call.site.phases:
        return Place.BARRIER  # barriers pair wherever they are called from
    if places == {Place.STEP}:
        return Place.STEP  # once one rank is out of step, Gloo scatters the others over forward and backward
    return call.site.key if whole else (call.op, places)


def _with_aborted(group: Group, cohorts: list[Cohort]) -> list[Cohort]:
    """A rank that aborts on a wrong size leaves no stack. If all others are in one call, it was in another."""
    aborted = [each for each in group.waiters if each.echo("size_differs", "garbage_size") and not each.wait.frames]
    if len(cohorts) == len(aborted) == 1 and not _may_be_alike(aborted[0], cohorts[0]):
        return [*cohorts, Cohort.waiting([(aborted[0], aborted[0].wait)])]
    return cohorts if len(cohorts) > 1 else []


def _may_be_alike(aborted: Process, others: Cohort) -> bool:
    """Both were sent nonsense, or it expected a scalar, as they do, and was sent a third rank's gradients."""
    if all(process.echo("garbage_size") for process in (aborted, *others.processes)):
        return True
    echo = aborted.echo("size_differs")
    got_gradients = echo is not None and (echo.expected or 0) <= _SCALAR_BYTES and (echo.received or 0) > _BUCKET_BYTES
    return got_gradients and others.call is not None and others.call.op == "ALLREDUCE" and others.is_at(_REDUCTIONS)
