"""Ranks that are in different calls, and which side left the common path."""

from collections import defaultdict

from ..timeline import Attempt, Call, Group, Process, site_of
from .findings import cite, precedes
from .stall import Stall, at_boundary, cite_call, in_training_step, is_sharded, said, starts_new_pass
from .wording import who

_SIZED_OPS = {"ALLREDUCE", "BROADCAST", "REDUCE", "ALLGATHER", "_ALLGATHER_BASE", "_REDUCE_SCATTER_BASE"}
_STEP_OPS = {"ALLREDUCE", "BROADCAST", "_ALLGATHER_BASE", "_REDUCE_SCATTER_BASE"}
_RAN_AHEAD = 100
_RECENT_CALLS = 64
Cohort = tuple[list[Process], Call]


def by_number(attempt: Attempt, group: Group) -> Stall | None:
    """Different calls under one SeqNum."""
    at: dict[int | None, list[tuple[Process, Call]]] = defaultdict(list)
    for process in group.waiters:
        for call in process.waits:
            if call.group == group.name and not call.is_point_to_point:
                if (call.seq_num is not None or call.mismatch) and (call.op or call.hearsay):
                    at[call.seq_num].append((process, call))
                break
    for _, calls in sorted(at.items(), key=lambda item: item[0] or 0):
        checked = any(call.mismatch for _, call in calls)
        sized = checked or all(call.numel is not None or call.is_barrier for _, call in calls)
        cohorts = _cohorts([(process, call, _signature(call, checked, sized)) for process, call in calls])
        if len(cohorts) > 1:
            return _take_sides(attempt, group, cohorts, numbered=True)
    return None


def by_site(attempt: Attempt, group: Group) -> Stall | None:
    """Different call sites, where nothing gives a SeqNum."""
    calls = [(process, process.wait) for process in group.waiters if process.wait.frames]
    if any(call.seq_num is not None for _, call in calls):
        return None
    whole = all(call.site.from_entry_point for _, call in calls)
    # Pipeline stages and subgroups stand in different places by design.
    if any(call.is_point_to_point or "subgroup" in call.site.phases for _, call in calls):
        return None
    cohorts = _cohorts([(p, call, call.site.key if whole else (call.op, call.site.phase)) for p, call in calls])
    if all(call.is_barrier for _, call in cohorts):
        return None  # barriers pair wherever they are called from
    aborted = [process for process in group.waiters if process.echo("size_differs", "garbage_size")]
    if len(cohorts) == 1 and len(aborted) == 1 and aborted[0] not in cohorts[0][0]:
        cohorts.append((aborted, aborted[0].wait))
    return _take_sides(attempt, group, cohorts, numbered=False) if len(cohorts) > 1 else None


def _signature(call: Call, checked: bool, sized: bool) -> object:
    op = call.op or ""
    if checked:
        return op, call.shape, call.dtype
    if op == "BARRIER":
        return "ALLREDUCE", 1 if sized else None
    family = "COALESCED" if "COALESCED" in op else "ALLTOALL" if "ALLTOALL" in op else op
    return family, call.numel if sized and op in _SIZED_OPS else None


def _cohorts(calls: list[tuple[Process, Call, object]]) -> list[Cohort]:
    """Largest first. Each is shown by the call that says most about itself."""
    members: dict[object, list[tuple[Process, Call]]] = defaultdict(list)
    for process, call, key in calls:
        members[key].append((process, call))
    cohorts = [
        (
            [process for process, _ in each],
            max((call for _, call in each), key=lambda c: (bool(c.frames), not c.hearsay)),
        )
        for each in members.values()
    ]
    # A peer's "some tensor" may be the very call that another rank describes in full.
    vague = [cohort for cohort in cohorts if cohort[1].op is None and cohort[1].hearsay]
    if vague and len(cohorts) > 2:
        cohorts = [cohort for cohort in cohorts if cohort not in vague]
    return sorted(cohorts, key=lambda cohort: (-len(cohort[0]), min(process.rank or 0 for process in cohort[0])))


def _take_sides(attempt: Attempt, group: Group, cohorts: list[Cohort], numbered: bool) -> Stall:
    seen = sum(len(processes) for processes, _ in cohorts)
    # A rank that aborted on a wrong size leaves no stack, but it is accounted for.
    placed = {process for processes, _ in cohorts for process in processes}
    aborted_aside = sum(p not in placed and bool(p.echo("size_differs")) for p in group.waiters)
    size = max(group.least_size - aborted_aside, seen)
    if len(cohorts) == 2 and (side := _gave_itself_away(attempt, cohorts)) is not None:
        rest, odd, named = cohorts[1 - side], cohorts[side], True
    elif 2 * len(cohorts[0][0]) > seen:
        rest = cohorts[0]
        odd = [process for processes, _ in cohorts[1:] for process in processes], cohorts[1][1]
        named = _minority_is_guilty(attempt, rest, odd, size, numbered)
    else:
        complete = seen == size and len(cohorts) == 2 and group.members is not None
        rest, odd, named = _break_tie(attempt, cohorts, complete)
    named &= all(process.rank is not None for process in odd[0])
    evidence = [cite_call(*odd), cite_call(*rest)] if len(cohorts) == 2 else [cite_call(*each) for each in cohorts[:4]]
    if aborted := odd[0][0].echo("size_differs", "garbage_size"):
        evidence[0] = cite(aborted, f"{who(odd[0])} received another size than it expected")
    stall = Stall("elsewhere", rest[0], odd[0], named, True, group, rest[1], odd[1], evidence)
    stall.undecided = not named and len(odd[0]) >= len(rest[0])
    return stall


def _gave_itself_away(attempt: Attempt, cohorts: list[Cohort]) -> int | None:
    """The side whose own output or history shows that it left the common path."""
    for sign in (_has_fewer_steps, _reported_a_detour, _took_a_new_path):
        shown = [sign(attempt, cohorts[side][0], cohorts[1 - side][0]) for side in (0, 1)]
        if shown[0] != shown[1]:
            return shown.index(True)
    return None


def step_total(process: Process) -> int | None:
    return next((line.total for line in reversed(process.progress) if line.total and not line.activity), None)


def _has_fewer_steps(attempt: Attempt, side: list[Process], others: list[Process]) -> bool:
    mine, theirs = ([step_total(process) or 0 for process in each] for each in (side, others))
    return all(mine) and max(mine) < min(theirs) and at_boundary(side[0].wait)


def _reported_a_detour(attempt: Attempt, side: list[Process], others: list[Process]) -> bool:
    return all(
        any("evaluation" in site_of(stack.frames).phases for stack in process.caught)
        or (process.progress and said(attempt, [process], "evaluation_failed", "skipped", "stopped_early"))
        for process in side
    )


def _took_a_new_path(attempt: Attempt, side: list[Process], others: list[Process]) -> bool:
    """In the last call that both finished, this side came from a place that neither had used, and the other did not."""
    mine, theirs = side[0].history, others[0].history
    if not mine or not theirs or mine[-1].seq_num != theirs[-1].seq_num or mine[-1].frames == theirs[-1].frames:
        return False
    used = {call.frames for call in mine[:-1]}
    return mine[-1].frames not in used and theirs[-1].frames in used


def _minority_is_guilty(attempt: Attempt, rest: Cohort, odd: Cohort, size: int, numbered: bool) -> bool:
    (majority, common), (minority, unusual) = rest, odd
    skipped_a_metric = "evaluation" in common.site.phases and (not numbered or _reached_evaluation(attempt, minority))
    if _may_be_training(unusual) and _may_be_at_boundary(common) and not skipped_a_metric:
        # Either the few have more batches, and the many ran out first, or the few skipped a call.
        return False
    if not numbered and not at_boundary(unusual) and len(majority) + len(minority) < size:
        # While all wait for someone else, a broadcast lets its root run on to the next call.
        return False
    if unusual.op is None and not unusual.frames and any(process.caught for process in attempt.unnamed):
        return False
    if 2 * len(majority) > size:
        return True
    return len(majority) >= 3 and [process.rank for process in minority] == [0]


def _may_be_training(call: Call) -> bool:
    """Without a stack, a buffer broadcast or a gather of parameters looks like any other."""
    if call.frames or call.mismatch or call.hearsay:
        return in_training_step(call) or (is_sharded(call) and not call.site.phases & {"evaluation", "saving"})
    return call.op in _STEP_OPS and not at_boundary(call)


def _may_be_at_boundary(call: Call) -> bool:
    """Up to 2.0 the watchdog prints no size, so any all-reduce may be a barrier."""
    return at_boundary(call) or (call.op == "ALLREDUCE" and call.numel is None and not call.frames)


def _reached_evaluation(attempt: Attempt, side: list[Process]) -> bool:
    """Whether these ranks are training because they left evaluation, and not because they never reached it."""
    if any(line.activity == "scored" for line in attempt.progress):
        return True  # a longer shard would have hung the job before its first score
    caught = (stack for process in (*side, *attempt.unnamed) for stack in process.caught)
    # That a rank printed "evaluating" proves nothing: its CPU can get there while its last bucket is stuck.
    return any("evaluation" in site_of(stack.frames).phases for stack in caught)


def _break_tie(attempt: Attempt, cohorts: list[Cohort], complete: bool) -> tuple[Cohort, Cohort, bool]:
    """With no majority, the side that has left the training step is the one that ran out."""
    first, second = cohorts[:2]
    if at_boundary(first[1]) == at_boundary(second[1]):
        return (second, first, False) if "evaluation" in first[1].site.phases else (first, second, False)
    working, past = (second, first) if at_boundary(first[1]) else (first, second)
    if starts_new_pass(past[1]):
        return working, past, True
    if ran_ahead(past) > ran_ahead(working) + _RAN_AHEAD:
        # No barrier lets the CPU run on. This side is looping, and Join has the other mirror a backward pass.
        return past, working, complete
    rank0_in_barrier = past[1].is_barrier and past[0][0].rank == 0 and len(past[0]) == 1
    plain = in_training_step(working[1]) or (working[1].hearsay and rank0_in_barrier)
    plain |= is_sharded(working[1]) and working[0][0].rank != 0
    swallowed = any(process.caught for process in attempt.unnamed) or "evaluation" in past[1].site.phases
    doubtful = swallowed or attempt.losses or _may_belong_to_a_step(attempt, past)
    return working, past, complete and plain and not doubtful and _has_left_the_loop(attempt, past)


def _has_left_the_loop(attempt: Attempt, cohort: Cohort) -> bool:
    """A lone rank's small all-reduce may be of the loss or of a metric, which its only peer skipped."""
    processes, call = cohort
    if call.is_barrier or call.op != "ALLREDUCE" or len(processes) > 1:
        return True
    if call.numel not in (None, 1):
        return False
    evaluating = said(attempt, processes, "evaluating")
    before_evaluation = evaluating is not None and precedes(call.event, evaluating)
    return bool(call.frames or before_evaluation or said(attempt, processes, "saving", "finished"))


def _may_belong_to_a_step(attempt: Attempt, cohort: Cohort) -> bool:
    """An all-reduce of the loss is part of every step, and then it is the other side that skipped it."""
    (process, *_), call = cohort
    if call.is_barrier:
        return False
    if call.site.op == "ALLREDUCE" or ran_ahead(cohort) > 0:
        return True  # no barrier, which would have held the CPU
    tails = (tallies[process].tail[-_RECENT_CALLS:] for tallies in attempt.tallies.values() if process in tallies)
    return any(sum(each.op == "AllReduce" and each.count == call.numel for each in tail) > 2 for tail in tails)


def ran_ahead(cohort: Cohort) -> int:
    """How many calls the CPU made after the stuck one."""
    processes, call = cohort
    counters = processes[0].counters.get(call.group or "")
    return (counters.enqueued or 0) - call.seq_num if counters and call.seq_num is not None else 0
