"""The user's code put right, but only where the change is sure to keep its meaning. Most hazards get none."""

import ast
import itertools
import re
from typing import NamedTuple

from .files import SourceFile
from .library import collectives, names
from .model import GUARDED_BARRIER, GUARDED_COLLECTIVE, LOCAL_EXIT, Hazard, Reach
from .syntax import Function, Loop, dotted, holders_of, jump_of, last_name, span, statements_in

_PURE_CALLS = {"tensor", "as_tensor", "detach", "clone", "item", "float", "int", "str", "len", "join", "Path", "to"}
_HARMLESS_CALLS = {"print", "info", "warning", "debug", "zero_grad", "update", "format", *_PURE_CALLS}
_ONLY_WAITS = re.compile(r"(?i)barrier|synchroni[sz]e|wait_for_everyone")
_TORCHS_BARRIER = re.compile(r"(?:dist|(?:torch\.)?distributed)\.barrier\(\)")
_WRITES_ONCE = {"save_checkpoint", "save_state", "save_model", "evaluate"}
"""Methods of a library that every rank must call, and that write on one rank or each its own part."""
_COMBINES = {collectives.ALLREDUCE, collectives.ALLGATHER, "REDUCE"}


class Edit(NamedTuple):
    replaced: range
    lines: list[str]


def correction(file: SourceFile, hazard: Hazard) -> Edit | None:
    holders = holders_of(file.tree().body, hazard.guard_line)
    branch = holders[-1] if holders else None
    if file.guessed or not isinstance(branch, ast.If) or not _is_plain(branch, file) or not _all_come_to(holders):
        return None
    if hazard.code in (GUARDED_BARRIER, GUARDED_COLLECTIVE) and hazard.selection and hazard.selection.is_rank0:
        return _out_of_the_guard(file, branch, hazard)
    is_by_own_test = hazard.code == LOCAL_EXIT and hazard.sure and not hazard.selection
    return _by_a_vote(file, branch, holders, hazard) if is_by_own_test else None


def _is_plain(branch: ast.If, file: SourceFile) -> bool:
    """An `if` with no other branch, a statement to a line, and no text that an indent would change."""
    starts = [
        branch.test.end_lineno or 0,
        *(line for each in branch.body for line in (each.lineno, each.end_lineno or 0)),
    ]
    is_spread = all(end < start for end, start in zip(starts[::2], starts[1::2], strict=False))
    texts = (each for each in ast.walk(branch) if isinstance(each, ast.Constant | ast.JoinedStr))
    is_an_if = file.lines[branch.lineno].lstrip().startswith("if")
    return is_an_if and not branch.orelse and is_spread and all(len(span(each)) == 1 for each in texts)


def _all_come_to(holders: list[ast.stmt]) -> bool:
    """As far as its function shows: no test around it and no jump before it, but by the step."""
    inner = list(itertools.takewhile(lambda each: not isinstance(each, Function), reversed(holders[:-1])))
    tests = (each.test for each in inner if isinstance(each, ast.If) and "__name__" not in ast.unparse(each.test))
    around = holders[-len(inner) - 2 :][0]
    before = [each for each in statements_in(getattr(around, "body", [])) if each.lineno < holders[-1].lineno]
    by_step = {jump_of(each.body) for each in before if isinstance(each, ast.If) and _is_by_the_step(each.test)}
    jumps = any(isinstance(each, ast.Continue | ast.Return) and each not in by_step for each in before)
    return all(map(_is_by_the_step, tests)) and not jumps and not any(isinstance(each, ast.Try) for each in inner)


def _is_by_the_step(test: ast.expr) -> bool:
    """Such as `(step + 1) % every == 0`, which all ranks answer alike."""
    if isinstance(test, ast.BoolOp):
        return all(map(_is_by_the_step, test.values))
    left = test.left if isinstance(test, ast.Compare) else test
    counted = (last_name(each) for each in ast.walk(left))
    is_counted = any(re.search(r"(?i)step|epoch|iter|^(?:it|i|idx|batch_idx)$", name) for name in counted)
    return is_counted and not any(isinstance(each, ast.Call) or _is_a_rank(each) for each in ast.walk(test))


def _is_a_rank(node: ast.AST) -> bool:
    word = last_name(node).lower().removeprefix("get_")
    return word in names.GLOBAL_RANKS or word in names.LOCAL_RANKS or bool(names.IS_MAIN.fullmatch(word))


def _tests_the_rank(test: ast.expr) -> bool:
    return any(map(_is_a_rank, ast.walk(test))) and not isinstance(test, ast.BoolOp)


def _out_of_the_guard(file: SourceFile, branch: ast.If, hazard: Hazard) -> Edit | None:
    """Each statement keeps its order and its period, and only those that need every rank lose the rank test."""
    is_and = isinstance(branch.test, ast.BoolOp) and isinstance(branch.test.op, ast.And)
    tests: list[ast.expr] = getattr(branch.test, "values", []) if is_and else [branch.test]
    by_rank, others = ([each for each in tests if _tests_the_rank(each) is is_so] for is_so in (True, False))
    freed = _needed_by_all(file, branch, hazard)
    partner = None if freed else _partner_of_a_helpers_barrier(file, branch, hazard)
    if not (freed or partner) or not by_rank or not all(map(_is_by_the_step, others)):
        return None
    margin, step = _indents(file, branch)
    lines = [f"{margin}if {_joined(file, others)}:"] if others else []
    inner, start = margin + step * bool(others), (branch.test.end_lineno or 0) + 1
    for is_freed, group in itertools.groupby(branch.body, key=freed.__contains__):
        end = [*group][-1].end_lineno or 0
        lines += [] if is_freed else [f"{inner}if {_joined(file, by_rank)}:"]
        lines += _indented(file, range(start, end + 1), margin + step, inner + step * (not is_freed))
        start = end + 1
    lines += [f"{inner}else:", f"{inner}{step}{partner}"] if partner else []
    return (
        Edit(span(branch), lines)
        if file.lines[branch.test.end_lineno or 0].partition("#")[0].rstrip().endswith(":")
        else None
    )


def _needed_by_all(file: SourceFile, branch: ast.If, hazard: Hazard) -> list[ast.stmt]:
    """The calls, and the plain assignments that they use. Empty if any is not safe on every rank."""
    freed: list[ast.stmt] = []
    for reach in hazard.reaches:
        statement = next((each for each in branch.body if reach.chain[0].line in span(each)), None)
        if not isinstance(statement, ast.Expr | ast.Assign) or not _is_safe_everywhere(statement.value, reach):
            return []
        freed.append(statement)
    for each in reversed(branch.body):
        used = set().union(*(_names(later, ast.Load) for later in freed if later.lineno > each.lineno))
        if each not in freed and _names(each, ast.Store) & used:
            if not isinstance(each, ast.Assign) or not _calls_only(each, _PURE_CALLS):
                return []
            freed.append(each)
    return [] if _leaves(branch) or _is_set_on_one_rank(file, branch, freed) else freed


def _partner_of_a_helpers_barrier(file: SourceFile, branch: ast.If, hazard: Hazard) -> str | None:
    """Barriers pair wherever they are called from, so the helper can go on writing on one rank."""
    reach, dist = hazard.reaches[0], _name_of_dist(file)
    is_one_barrier = len(hazard.reaches) == 1 and len(reach.chain) > 1 and bool(_TORCHS_BARRIER.fullmatch(reach.name))
    if not (dist and hazard.sure and is_one_barrier) or reach.conditional or reach.behind_a_flag or _leaves(branch):
        return None
    is_plain = any(
        isinstance(each, ast.Expr | ast.Assign) and reach.chain[0].line in span(each) for each in branch.body
    )
    return f"{dist}.barrier()  # meets the one in {reach.chain[-1].function}()" if is_plain else None


def _leaves(branch: ast.If) -> bool:
    return any(isinstance(each, ast.Break | ast.Continue | ast.Return) for each in statements_in(branch.body))


def _is_safe_everywhere(call: ast.expr, reach: Reach) -> bool:
    """A helper of the user's may write a file, which every rank would then write."""
    if not isinstance(call, ast.Call) or reach.in_subgroup or reach.role != "call":
        return False
    if not all(_calls_only(each, _PURE_CALLS) for each in (*call.args, *call.keywords)):
        return False
    if len(reach.chain) > 1:
        return reach.op == collectives.BARRIER and not call.args and bool(_ONLY_WAITS.fullmatch(last_name(call)))
    # An all-reduce in place would change a value that the other ranks go on to use.
    changes = last_name(call) in ("all_reduce", "reduce") and not isinstance(
        call.args[0] if call.args else None, ast.Name
    )
    is_known = reach.op == collectives.BARRIER or reach.op in _COMBINES or last_name(call) in _WRITES_ONCE
    return is_known and not changes


def _names(node: ast.AST, context: type) -> set[str]:
    found = (each for each in ast.walk(node) if isinstance(each, ast.Name | ast.Attribute))
    return {dotted(each) for each in found if isinstance(each.ctx, context)} - {""}


def _calls_only(node: ast.AST, allowed: set[str]) -> bool:
    return all(last_name(each) in allowed for each in ast.walk(node) if isinstance(each, ast.Call))


def _is_set_on_one_rank(file: SourceFile, branch: ast.If, freed: list[ast.stmt]) -> bool:
    """Or is, though set on all, the argument of a reduction in place that is not the branch's own copy."""
    own = set().union(*(_names(each, ast.Store) for each in freed))
    used = set().union(*(_names(each, ast.Load) for each in freed)) - own
    calls = (each.value for each in freed if isinstance(each, ast.Expr) and isinstance(each.value, ast.Call))
    if any(last_name(call) in ("all_reduce", "reduce") and dotted(call.args[0]) not in own for call in calls):
        return True
    guards = (each for each in ast.walk(file.tree()) if isinstance(each, ast.If) and each.lineno != branch.lineno)
    return any(any(map(_is_a_rank, ast.walk(each.test))) and _names(each, ast.Store) & used for each in guards)


def _by_a_vote(file: SourceFile, branch: ast.If, holders: list[ast.stmt], hazard: Hazard) -> Edit | None:
    """In training, all ranks skip or stop when one would. In evaluation that would leave samples out."""
    trains = any(reach.role == "backward" for reach in hazard.reaches)
    is_in_a_loop = any(isinstance(each, Loop) for each in holders[-2:-1])
    on_all = (each for each in branch.body if not (isinstance(each, ast.If) and _tests_the_rank(each.test)))
    dist = _name_of_dist(file)
    if not (trains and is_in_a_loop and dist) or re.search(r"\bvotes\b", file.text):
        return None
    if not isinstance(branch.body[-1], ast.Break | ast.Continue) or not all(_only_reports(each) for each in on_all):
        return None
    margin, step = _indents(file, branch)
    lines = [
        f"votes = [bool({_joined(file, [branch.test])})]",
        f"if {dist}.is_initialized():  # if one rank does this, all must",
        f"{step}votes *= {dist}.get_world_size()",
        f"{step}{dist}.all_gather_object(votes, votes[0])",
        "if any(votes):",
    ]
    return (
        Edit(range(branch.lineno, branch.lineno + 1), [margin + line for line in lines])
        if branch.test.end_lineno == branch.lineno and not _names(branch.test, ast.Store)
        else None
    )


def _only_reports(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr | ast.Break | ast.Continue | ast.AugAssign) and _calls_only(
        statement, _HARMLESS_CALLS
    )


def _name_of_dist(file: SourceFile) -> str | None:
    imports = [each for each in file.tree().body if isinstance(each, ast.Import)]
    known = {alias.name: alias.asname for each in imports for alias in each.names}
    if "torch.distributed" in known:
        return known["torch.distributed"] or "torch.distributed"
    return f"{known['torch'] or 'torch'}.distributed" if "torch" in known else None


def _indents(file: SourceFile, branch: ast.If) -> tuple[str, str]:
    margin, deeper = (re.split(r"\S", file.lines[each.lineno], maxsplit=1)[0] for each in (branch, branch.body[0]))
    return margin, deeper.removeprefix(margin)


def _joined(file: SourceFile, tests: list[ast.expr]) -> str:
    texts = (ast.get_source_segment(file.text, each) if len(span(each)) == 1 else None for each in tests)
    words = [text or ast.unparse(each) for text, each in zip(texts, tests, strict=True)]
    return " and ".join(
        f"({text})" if isinstance(each, ast.BoolOp) and len(tests) > 1 else text
        for text, each in zip(words, tests, strict=True)
    )


def _indented(file: SourceFile, numbers: range, old: str, new: str) -> list[str]:
    lines = (file.lines[number] for number in numbers)
    return [new + line.removeprefix(old) if line.startswith(old) else line for line in lines]
