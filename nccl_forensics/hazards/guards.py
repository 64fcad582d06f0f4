"""Collectives that only some ranks reach, because of a rank test."""

import ast
import dataclasses
import itertools
from collections import Counter
from collections.abc import Iterator

from . import corrections, library
from .collectives import Collectives
from .conditions import decorator_selection, sides
from .context import Context
from .model import GUARDED_BARRIER, GUARDED_COLLECTIVE, Hazard, Reach, Selection
from .scopes import Scope
from .syntax import Function, is_fatal, jump_of


def in_branches(context: Context, scope: Scope, collectives: Collectives) -> Iterator[Hazard]:
    branch = context.statement
    if isinstance(branch, ast.Assign | ast.Expr | ast.Return) and isinstance(choice := branch.value, ast.IfExp):
        body, orelse = ast.Expr(choice.body), ast.Expr(choice.orelse)
        branch = ast.copy_location(ast.If(choice.test, [body], [orelse]), branch)
    if not isinstance(branch, ast.If) or not isinstance(split := sides(branch.test, scope, collectives.index), tuple):
        return
    paths = [branch.body, branch.orelse]
    jumps = [jump_of(path) for path in paths]
    if type(jumps[0]) is not type(jumps[1]):
        paths = [
            [*path, *context.skipped_by(other_jump)] if other_jump and not jump else path
            for path, jump, other_jump in zip(paths, jumps, reversed(jumps), strict=True)
        ]
    reaches = [collectives.within(path, scope) for path in paths]
    if not any(reaches):
        return
    around = [each.statement for each in context.enclosing() if isinstance(each.statement, ast.If)]
    if any(_never_runs(branch, outer, scope, collectives) for outer in around):
        return
    # In `if rank == 0 ... elif rank == 1 ...` the earlier branch may hold the partner.
    has_partner = any(
        branch in outer.orelse
        and isinstance(sides(outer.test, scope, collectives.index), tuple)
        and collectives.within(outer.body, scope)
        for outer in around
    )
    for side, other in ((0, 1), (1, 0)):
        extra = _unmatched(reaches[side], reaches[other])
        if not extra or any(map(is_fatal, (branch.body, branch.orelse)[other])):
            continue
        # Where both sides communicate, only two plain lists of calls can be told apart for certain.
        plain = not reaches[other] or all(each.sure and each.op and not each.conditional for each in reaches[other])
        hazard = _hazard(extra, split[side], branch.lineno, plain and not has_partner)
        inside = hazard.place.line <= (branch.end_lineno or 0)
        if inside and not reaches[other] and branch is context.statement:
            hazard = dataclasses.replace(hazard, corrected=corrections.out_of_branch(branch, hazard, scope.file))
        elif not inside:
            hazard = dataclasses.replace(hazard, corrected=corrections.before_exit(branch, hazard, scope.file))
        yield hazard
        return


def under_decorator(scope: Scope, collectives: Collectives) -> Iterator[Hazard]:
    if not isinstance(scope.node, Function) or not scope.parent:
        return
    for decorator in scope.node.decorator_list:
        selection = decorator_selection(decorator, scope.parent, collectives.index)
        if selection and (reaches := collectives.within(scope.node.body, scope)):
            hazard = _hazard(reaches, selection, decorator.lineno, True)
            yield dataclasses.replace(hazard, corrected=corrections.without_decorator(scope.node, hazard, scope.file))


def without_pairs(hazards: list[Hazard]) -> list[Hazard]:
    """Of one file's hazards, drops "the others wait here, and rank 0 releases them there"."""
    paired: set[int] = set()
    doubted: set[int] = set()
    guarded = [(number, hazard, hazard.selection) for number, hazard in enumerate(hazards) if hazard.selection]
    for (first, one, mine), (second, other, theirs) in itertools.combinations(guarded, 2):
        if mine.ranks & theirs.ranks or {first, second} & paired:
            continue
        if not {each.op for each in one.reaches} & {each.op for each in other.reaches}:
            continue
        complete = mine.ranks | theirs.ranks >= mine.tried and one.place.function == other.place.function
        (paired if complete else doubted).update((first, second))
    return [
        dataclasses.replace(hazard, sure=False) if number in doubted else hazard
        for number, hazard in enumerate(hazards)
        if number not in paired
    ]


def _never_runs(branch: ast.If, outer: ast.If, scope: Scope, collectives: Collectives) -> bool:
    """In a distributed job, that is."""
    in_else = bool(outer.orelse) and branch.lineno >= outer.orelse[0].lineno
    return sides(outer.test, scope, collectives.index) is in_else


def _unmatched(mine: list[Reach], theirs: list[Reach]) -> list[Reach]:
    if any(reach.op is None for reach in theirs) or (theirs and any(reach.op is None for reach in mine)):
        return []
    countless = {reach.op for reach in (*mine, *theirs) if reach.conditional}
    partners = Counter(reach.op for reach in theirs)
    extra = []
    for reach in mine:
        if not partners[reach.op]:
            extra.append(reach)
        elif reach.op not in countless:
            partners[reach.op] -= 1
    return extra


def _hazard(reaches: list[Reach], selection: Selection, guard_line: int, comparable: bool) -> Hazard:
    # A sub-group's members are not in the source, so its guard may well be right.
    first, *others = sorted(reaches, key=lambda reach: (reach.in_subgroup, not reach.sure))
    code = GUARDED_BARRIER if first.op == library.BARRIER else GUARDED_COLLECTIVE
    message = f"{selection.in_words()} reaches {first.in_words()}, which needs every rank (guard at line {guard_line})"
    # `rank != NO_RANK` may let every rank in.
    some_stay_out = selection.sure and (selection.numbering != "unknown" or selection.is_minority)
    sure = comparable and some_stay_out and first.sure and not first.in_subgroup
    return Hazard(code, message, first.chain[0], guard_line, (first, *others), sure, selection)
