"""The user's own code, put right."""

import ast
import os
import re
import textwrap

from ..files import SourceFile
from ..library import collectives as library
from ..model import Hazard
from ..syntax import Function, span, statements_in

_MAX_LINES = 10
_REPORTS = re.compile("log|print|warn")
_STEP = "    "
WITHOUT_JOIN = """\
for batch in loader:  # no Join
    output = model.module(batch)  # not through the wrapper
dist.all_reduce(totals)  # once, after the loop"""


def out_of_branch(branch: ast.If, hazard: Hazard, file: SourceFile) -> str | None:
    reach = hazard.reaches[0]
    if reach.role == "buffers":
        where = f"{os.path.basename(reach.chain[-1].file)}:{reach.chain[-1].line}"
        return f"output = model.module(inputs)  # at {where}, past the wrapper; or run it on every rank"
    holders = [each for each in statements_in(branch.body) if hazard.place.line in span(each)]
    if not holders or branch.orelse or branch.body[0].lineno == branch.lineno:
        return None
    moved = holders[-1]
    if hasattr(moved, "body") or isinstance(moved, ast.Return):
        return None
    remark = "  # on every rank"
    if reach.op != library.BARRIER and moved is not branch.body[0]:
        remark += ", with its inputs"
    if len(reach.chain) > 1:
        remark += f"; guard only the output inside {reach.chain[1].function}()"
    elif reach.op != library.BARRIER:
        remark += "; guard only the use of the result"
    call = _text(file, span(moved))
    call[-1] += remark
    kept = [number for number in span(branch) if number not in span(moved)]
    if branch.body == [moved]:
        return "\n".join(call)
    if any(getattr(each, "body", None) == [moved] for each in holders):
        return "\n".join([*call, "# and take it out of the branch"])
    guarded = _text(file, kept)
    first = moved is branch.body[0] or reach.op != library.BARRIER
    return "\n".join([*call, *guarded] if first else [*guarded, *call])


def before_exit(branch: ast.If, hazard: Hazard, file: SourceFile) -> str:
    call = _text(file, hazard.reaches[0].span)
    call[-1] += "  # on every rank, before any leaves"
    return "\n".join([*call, *_text(file, span(branch))])


def without_decorator(function: Function, hazard: Hazard, file: SourceFile) -> str:
    header = _text(file, range(function.lineno, max(function.body[0].lineno, function.lineno + 1)))
    header[0] += "  # undecorated, so that every rank enters"
    call = [_STEP + line for line in _text(file, hazard.reaches[0].span)]
    return "\n".join([*header, *call, f"{_STEP}if dist.get_rank() == 0:", f"{_STEP * 2}...  # the rest"])


def raising(handler: ast.ExceptHandler, file: SourceFile) -> str:
    kinds = f" {ast.unparse(handler.type)}" if handler.type else ""
    name = f" as {handler.name}" if handler.name else ""
    kept = [each for each in handler.body if isinstance(each, ast.Expr) and each.lineno > handler.lineno]
    reports = [each for each in kept if _REPORTS.search(ast.unparse(each).partition("(")[0])]
    body = [_STEP + line for each in reports[:3] for line in _text(file, span(each))]
    return "\n".join([f"except{kinds}{name}:", *body, f"{_STEP}raise  # the other ranks cannot go on without this one"])


def agreed(branch: ast.If, jump: str) -> str:
    return (
        f"flag = torch.tensor(int(bool({ast.unparse(branch.test)})), device=device)\n"
        "dist.all_reduce(flag, op=dist.ReduceOp.MAX)  # if one rank does, all do\n"
        f"if flag:\n{_STEP}{jump}"
    )


def shortest(loop: ast.For) -> str:
    batches = loop.iter
    while isinstance(batches, ast.Call) and batches.args and ast.unparse(batches.func) in ("enumerate", "tqdm"):
        batches = batches.args[0]
    return (
        f"steps = torch.tensor(len({ast.unparse(batches)}), device=device)\n"
        "dist.all_reduce(steps, op=dist.ReduceOp.MIN)  # all stop with the shortest\n"
        f"for {ast.unparse(loop.target)} in itertools.islice({ast.unparse(loop.iter)}, int(steps)):"
    )


def _text(file: SourceFile, numbers: range | list[int]) -> list[str]:
    lines = [file.lines[number].expandtabs(4) for number in numbers if file.lines.get(number, "").strip()]
    lines = textwrap.dedent("\n".join(lines)).split("\n")
    return lines if len(lines) <= _MAX_LINES else [*lines[:_MAX_LINES], f"{_STEP}..."]
