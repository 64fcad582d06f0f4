"""Following both ways from a test, and putting together what they leave."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .. import findings
from ..findings import Guard
from ..model import Reach
from ..syntax import is_periodic_or_by_type
from . import ranks
from .ranks import Split
from .state import Ending, Jump, Node, Pending, Run, Writes
from .values import AGREED, NOTHING, RAGGED, Value, doubted, joined


class Outcome(NamedTuple):
    value: Value = NOTHING
    ending: Ending = None


class Arm(NamedTuple):
    outcome: Outcome
    reaches: list[Reach]
    writes: Writes
    jumps: list[Jump]
    pending: list[Pending]

    @property
    def ending(self) -> Ending:
        return self.outcome.ending


Way = Callable[[], Outcome]


def branch(run: Run, test: Value, node: Node, first: Way, second: Way) -> Outcome:
    answer = ranks.decide(test, run.control.active)
    if isinstance(answer, bool):
        return (first if answer else second)()
    split = answer and answer._replace(variance=answer.variance.through(run.step(node, "decides this test")))
    start, written = len(run.trace), run.files_written
    arms = [follow_arm(run, way, split, side) for side, way in enumerate((first, second))]
    for pending in arms[0].pending:
        pending.position = len(run.trace)
    if split:
        is_joined, writes = "join" in run.control.contexts, run.files_written > written
        _compare(run, Guard(node, run.place(node), run.file, split.variance, split.sides, is_joined, writes), arms)
    _mark_conditional(run, start, arms, is_a_flag=split is None and not is_periodic_or_by_type(node))
    merge(run, split, arms)
    _go_on(run, split, arms, node)
    return _outcome(split, arms)


def follow_arm(run: Run, way: Way, split: Split | None, side: int = 0) -> Arm:
    frame, control = run.frame, run.control
    start, mark, jumps, pending = len(run.trace), len(run.journal), len(frame.jumps), len(frame.pending)
    if split:
        # Where the other side is not sure to keep a rank, that rank may come here.
        is_exact = split.sides is not None and split.sides[side].sure
        control = control._replace(
            variance=split.variance, active=split.sides[side].ranks if split.sides and is_exact else control.active
        )
    with run.under(control):
        outcome = way()
    for each in frame.pending[pending:]:
        each.later += run.trace[each.position :]
        each.position = len(run.trace)
    return Arm(outcome, run.trace[start:], run.undo(mark), frame.jumps[jumps:], frame.pending[pending:])


def _compare(run: Run, guard: Guard, arms: list[Arm]) -> None:
    """A rank that raises ends the job, which is no hang."""
    if any(arm.ending == "fatal" for arm in arms):
        return
    leaving = [side for side, arm in enumerate(arms) if arm.ending and arm.ending != arms[1 - side].ending]
    if not leaving:
        run.hazards += findings.in_branch(guard, arms[0].reaches, arms[1].reaches)
    for side, arm in enumerate(arms):
        other = arms[1 - side]
        if arm.ending is None or side in leaving:
            own, others = (arm.reaches, other.reaches) if arm.ending else ([], [])
            await_skipped(run, guard, side, arm, own, others, skips_more=other.ending is None)


def await_skipped(
    run: Run, guard: Guard, side: int, arm: Arm, own: list[Reach], others: list[Reach], skips_more: bool = True
) -> None:
    jump = next((jump for jump in reversed(arm.jumps) if not jump.is_explained), None)
    if jump is None:
        return
    jump.is_explained = guard.variance.sure
    place, is_certain = run.place(jump.node), arm.ending is not None

    def settle(later: list[Reach], region: range) -> None:
        skipped = [*others, *later] if skips_more or jump.ending != "continue" else others
        run.hazards += findings.at_jump(
            guard, findings.Leaving(side, str(jump.ending), place, region, is_certain), own, skipped
        )

    run.frame.pending.append(Pending(jump.ending, len(run.trace), settle))


def settle(run: Run, endings: Sequence[Ending], since: int = 0) -> None:
    """The loop or the function that these jumps leave has come to its end."""
    frame, waiting = run.frame, []
    for each in frame.pending[since:]:
        each.later += run.trace[each.position :]
        each.position = len(run.trace)
        if each.ending in endings:
            each.settle(each.later, each.region)
        else:
            waiting.append(each)
    frame.pending[since:] = waiting


def _mark_conditional(run: Run, start: int, arms: list[Arm], is_a_flag: bool) -> None:
    is_a_flag = is_a_flag and not all(arm.reaches or arm.ending == "fatal" for arm in arms)
    run.trace[start:] = [
        reach._replace(conditional=True, behind_a_flag=reach.behind_a_flag or is_a_flag) for reach in run.trace[start:]
    ]


def merge(run: Run, split: Split | None, arms: list[Arm]) -> None:
    first, second = (_lasting(run, arm) for arm in arms)
    for key, (table, _) in (first | second).items():
        before = table.get(key[1])
        one, other = (writes[key][1] if key in writes else before for writes in (first, second))
        is_local = table is run.frame.scope.variables
        live = [value for value, arm in zip((one, other), arms, strict=True) if value and not _is_over(arm, is_local)]
        if len(live) == 2:
            run.store(table, key[1], _one_of(split, *live))
        elif live:
            run.store(table, key[1], live[0])


def _lasting(run: Run, arm: Arm) -> Writes:
    return {} if arm.ending == "fatal" else arm.writes


def _is_over(arm: Arm, is_local: bool) -> bool:
    return arm.ending in ("fatal", "exit") or (is_local and arm.ending == "return")


def _one_of(split: Split | None, one: Value, other: Value) -> Value:
    if split is None:
        return either(one, other)
    if AGREED in one.traits & other.traits and not one.variance and not other.variance:
        return joined(one, other)  # one broadcast, written on both sides
    value = ranks.chosen(split, one, other)
    return value.having(RAGGED) if split.sides and value.content else value


def either(one: Value, other: Value) -> Value:
    """A reduction that a setting can turn off is taken to be needless when it is off."""
    value = joined(one, other)
    if value.variance and any(AGREED in each.traits and not each.variance for each in (one, other)):
        return Value(doubted(value.content), doubted(value.size), kind=value.kind, ref=value.ref, traits=value.traits)
    return value


def _go_on(run: Run, split: Split | None, arms: list[Arm], node: Node) -> None:
    """Only the ranks that did not jump come to the next line."""
    staying = [side for side, arm in enumerate(arms) if arm.ending is None]
    if len(staying) != 1 or arms[1 - staying[0]].ending == "fatal":
        return
    if split is None:
        run.frame.may_have_returned |= arms[1 - staying[0]].ending == "return" and not is_periodic_or_by_type(node)
        return
    run.frame.skipping = split.variance
    if split.sides and split.sides[staying[0]].sure:
        run.control = run.control._replace(active=split.sides[staying[0]].ranks)


def _outcome(split: Split | None, arms: list[Arm]) -> Outcome:
    endings = {arm.ending for arm in arms} - {"fatal"} or {"fatal"}
    ending = None if None in endings else min(endings, key=_REACH.index)
    return Outcome(_one_of(split, arms[0].outcome.value, arms[1].outcome.value), ending)


_REACH: list[Ending] = ["continue", "break", "return", "exit", "fatal"]
