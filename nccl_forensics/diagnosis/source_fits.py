"""How well the log bears out one hazard. A hazard that the log does not fit yields nothing."""

from typing import NamedTuple

from ..hazards import Hazard, Reach, SourceFile
from ..timeline import Process
from .findings import HEDGE, HIGH, LOW, MEDIUM, Finding
from .source_sites import SourceSites, could_be
from .stall import Stall, in_training_step
from .wording import call_in_words, verb, who

_UNPLACED = 0.4
"""What a hazard loses when no stack shows that it belongs to the program that ran."""


class Fit(NamedTuple):
    finding: Finding
    reach: Reach | None = None


def guarded(stall: Stall, sites: SourceSites, file: SourceFile, hazard: Hazard) -> Fit | None:
    if stall.pattern == "together":
        return None
    inside = sites.inside(file, hazard)
    return _caught_inside(stall, sites, file, hazard, inside) if inside else _drifted(stall, sites, file, hazard)


def _caught_inside(
    stall: Stall, sites: SourceSites, file: SourceFile, hazard: Hazard, inside: list[Process]
) -> Fit | None:
    """Some rank's stack passes through the guard."""
    selection, reach = hazard.selection, sites.reach_of(inside[0].wait, file, hazard)
    assert selection and reach
    admitted = [selection.admits(process.rank, process.local_rank) for process in inside]
    held = set(inside)
    outside = [process for process in (*stall.odd, *stall.rest) if process not in held]
    # A rank that the guard lets in, and that is not there, is late for some other reason.
    late = [process for process in outside if selection.admits(process.rank, process.local_rank)]
    parted = stall.pattern in ("elsewhere", "lone")
    if False in admitted or reach.in_subgroup or (late and not hazard.sure) or not (hazard.sure or parted):
        return None
    if late and set(stall.odd) <= set(late):
        return None
    if stall.odd and held < set(stall.rest):
        return None  # other ranks make the same call from elsewhere, and all of them wait for someone else
    weight = LOW + 0.8 if file.guessed else HIGH + 0.6 if hazard.sure else MEDIUM + 0.6
    cause = "divergent_graph" if hazard.place.function == "forward" else _cause(hazard, reach)
    finding = stall.finding(cause, weight, _summary(hazard, reach))
    if selection.numbering == "unknown":
        if not parted:
            finding.culprits, finding.suspects = [], []
    elif selection.is_minority:
        agreed = all(admitted) and not file.guessed and (hazard.sure or set(stall.odd) == held)
        finding.culprits, finding.suspects = (inside, []) if agreed else ([], inside)
    elif held & set(stall.odd) or late:
        finding.culprits, finding.suspects = [], []
    return Fit(finding, reach)


def _drifted(stall: Stall, sites: SourceSites, file: SourceFile, hazard: Hazard) -> Fit | None:
    """No stack shows the guard. Collectives pair by order, so a stray one can pass and hang a later one."""
    selection, ran = hazard.selection, sites.ran(file, hazard)
    assert selection
    # Such as a save call that gathers only under FSDP or ZeRO.
    may_communicate = selection.sure and not any(reach.sure or reach.conditional for reach in hazard.reaches)
    if ran is False or not (hazard.sure or may_communicate) or not selection.is_minority:
        return None
    doubtful = file.guessed or not hazard.sure
    odd = (stall.odd or sites.waiters) if stall.pattern == "lone" else stall.odd
    admitted = [selection.admits(process.rank, process.local_rank) for process in odd]
    if not odd or False in admitted or any(selection.admits(p.rank, p.local_rank) for p in {*stall.rest} - {*odd}):
        return None
    call = stall.odd_call
    unheard = stall.pattern == "absent" and not any(p.sample or p.alive or p.left for p in odd)
    if unheard and all(admitted) and not doubtful:
        return Fit(stall.finding(_cause(hazard, hazard.reaches[0]), LOW + 0.1, _summary(hazard, hazard.reaches[0])))
    if stall.pattern not in ("elsewhere", "lone") or not call:
        return None
    # Under NCCL a barrier is a one-element all-reduce, and pairs with a metric's without complaint.
    scalar = call.op == "ALLREDUCE" and call.numel == 1
    fitting = (each for each in hazard.reaches if could_be(call, each) or (scalar and each.op == "BARRIER"))
    if not (reach := next((each for each in fitting if (each.sure or doubtful) and not each.in_subgroup), None)):
        return None
    weight = LOW + 0.7 if doubtful else MEDIUM + 0.6
    weight -= _UNPLACED * (ran is None) + 0.8 * (not all(admitted))
    finding = stall.finding(_cause(hazard, reach), weight, _summary(hazard, reach))
    if stall.pattern == "lone" and all(admitted) and not stall.named:
        agreed = sites.is_on_a_stack(file, hazard) and not doubtful
        finding.culprits, finding.suspects = (odd, []) if agreed else ([], odd)
    if call.site.user_frames:
        finding.summary += f": the ranks fell out of step there, and {who(odd)} ended up in {call_in_words(call)}"
    return Fit(finding, reach)


def _cause(hazard: Hazard, reach: Reach) -> str:
    is_rank0 = hazard.selection and hazard.selection.is_rank0
    return "rank0_only_barrier" if is_rank0 and reach.op == "BARRIER" else "conditional_collective"


def _summary(hazard: Hazard, reach: Reach) -> str:
    assert hazard.selection
    return f"{hazard.selection.in_words()} reaches {reach.in_words()}, which{HEDGE} hung the job"


def swallowed(stall: Stall, sites: SourceSites, file: SourceFile, hazard: Hazard) -> Fit | None:
    odd, rest = stall.odd_call, stall.rest_call
    if not rest or (ran := sites.ran(file, hazard)) is False or stall.pattern not in ("elsewhere", "absent"):
        return None
    awaited, also_inside = sites.reach_of(rest, file, hazard), sites.reach_of(odd, file, hazard)
    if stall.undecided and also_inside and not awaited:
        odd, rest, awaited, also_inside = rest, odd or rest, also_inside, None
    if also_inside:
        return None
    if awaited:
        # A rank with fewer batches leaves the block early too, while the others are in a pass through the model.
        weight = LOW + 0.1 if not odd else LOW + 0.6 if awaited.is_model_pass or awaited.conditional else MEDIUM + 0.6
    else:
        sides = [(odd, rest), (rest, odd)] if stall.undecided else [(odd, rest)]
        if not hazard.sure or not any(
            gone and left and in_training_step(gone) and not left.site.user_frames and not in_training_step(left)
            and any(could_be(left, reach) for reach in hazard.reaches)
            for gone, left in sides
        ):  # fmt: skip
            return None
        weight = LOW + 0.8 if stall.undecided else MEDIUM + 0.3 - _UNPLACED * (ran is None)
    in_evaluation = hazard.in_evaluation or "evaluation" in rest.site.phases
    cause = "evaluate_exception" if in_evaluation else "conditional_collective"
    reach = awaited or hazard.reaches[0]
    summary = (
        f"{stall.subject} raised an exception{' in evaluation' * in_evaluation} that a handler swallowed, and skipped "
    )
    summary += (
        f"a collective where {who(stall.rest)} {verb(stall.rest, 'waits', 'wait')}" if stall.named else "a collective"
    )
    return Fit(stall.finding(cause, weight, summary), reach)


def left_alone(stall: Stall, sites: SourceSites, file: SourceFile, hazard: Hazard) -> Fit | None:
    """The others wait in a collective that a `break` or `continue` passes over."""
    if stall.pattern != "elsewhere" or not (reach := sites.reach_of(stall.rest_call, file, hazard)):
        return None
    summary = f"{stall.subject} left a step or a loop on a test that each rank decides alone"
    return Fit(stall.finding("conditional_collective", MEDIUM + 0.1 if hazard.sure else LOW, summary), reach)


def ran_out(stall: Stall, sites: SourceSites, file: SourceFile, hazard: Hazard) -> Fit | None:
    """The others wait inside a loop over batches that the odd ranks have left."""
    reach = sites.reach_of(stall.rest_call, file, hazard)
    if stall.pattern not in ("elsewhere", "absent") or not reach or sites.reach_of(stall.odd_call, file, hazard):
        return None
    weight = 0 if not hazard.sure else MEDIUM + 0.6 if stall.odd_call else LOW + 0.4
    return Fit(stall.finding("uneven_dataset", weight, f"{stall.subject} ran out of batches first"), reach)


def joined(stall: Stall, sites: SourceSites, file: SourceFile, hazard: Hazard) -> Fit | None:
    calls = (stall.odd_call, stall.rest_call)
    # A rank that has run out mirrors gradient buckets, while the rest count who is left with one element.
    counts = any(call and call.op == "ALLREDUCE" and call.numel == 1 for call in calls)
    mirrors = any(call and in_training_step(call) and not call.site.user_frames for call in calls)
    if stall.pattern != "elsewhere" or sites.ran(file, hazard) is False or not (counts and mirrors):
        return None
    summary = f"the ranks{HEDGE} have different numbers of batches in an evaluation under Join"
    finding = Finding("uneven_dataset", MEDIUM + 0.5, summary, list(stall.evidence), kind="join")
    return Fit(finding)
