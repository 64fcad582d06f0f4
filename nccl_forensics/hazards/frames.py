"""Where a log's frames lie in the source. The cluster's paths may differ, and a file may have changed since."""

import ast
import posixpath
import re
from typing import NamedTuple

from ..events import Frame
from .files import SourceFile
from .syntax import Function, holders_of, jump_of, last_name, path_to

_PASSES_ON = ("no_grad", "inference_mode", "record")


class Match(NamedTuple):
    file: SourceFile
    function: str
    line: int | None
    """None if the file is there and the line is not."""
    changed: bool


def match(frame: Frame, files: list[SourceFile]) -> Match | None:
    path = _parts(frame.file)
    named = (
        file for file in files if not file.pasted and file.name.endswith(path[-1]) and _parts(file.name)[-1] == path[-1]
    )
    found = filter(None, (match_in(file, frame) for file in named))
    return max(found, key=lambda each: (_shared_tail(_parts(each.file.name), path), not each.changed), default=None)


def match_in(file: SourceFile, frame: Frame) -> Match | None:
    name, text = frame.function.rpartition(".")[2], _squeezed(frame.source)
    is_defined = name.startswith("<") or file.mentions(re.compile(rf"\b(?:def|class) {re.escape(name)}\b"))
    if (
        not file.pasted
        and is_defined
        and frame.line in file.lines
        and _squeezed(file.lines[frame.line]).startswith(text)
    ):
        return Match(file, name, frame.line, changed=False)
    alike = [number for number, line in file.lines.items() if text and _squeezed(line).startswith(text)]
    if file.pasted and not alike and not is_defined:
        return None
    if len(alike) > 1:
        alike = [number for number in alike if _function_at(file, number) == name]
    return Match(file, name, alike[0] if len(alike) == 1 else None, changed=not file.pasted)


def _function_at(file: SourceFile, line: int) -> str:
    functions = [each.name for each in holders_of(file.tree().body, line) if isinstance(each, Function)]
    return functions[-1] if functions else "<module>"


def always_runs(found: Match) -> bool:
    """Whether no test of any kind stands between the start of the function and this line."""
    holders = path_to(found.file.tree().body, found.line or 0)
    start = max((index for index, (each, _) in enumerate(holders) if isinstance(each, Function)), default=-1)
    decorators = getattr(holders[start][0], "decorator_list", []) if start >= 0 else []
    inside = holders[start + 1 :]
    may_have_left = any(isinstance(each, ast.If) and jump_of(each.body) for _, before in inside for each in before)
    is_tested = any(isinstance(each, ast.If) and "__name__" not in ast.unparse(each.test) for each, _ in inside)
    return (
        bool(inside)
        and not may_have_left
        and not is_tested
        and all(last_name(each) in _PASSES_ON for each in decorators)
    )


def _parts(path: str) -> list[str]:
    return posixpath.normpath(path.replace("\\", "/")).split("/")


def _shared_tail(one: list[str], other: list[str]) -> int:
    pairs = list(zip(reversed(one), reversed(other), strict=False))
    return next((count for count, (mine, theirs) in enumerate(pairs) if mine != theirs), len(pairs))


def _squeezed(text: str) -> str:
    return "".join(text.partition("#")[0].split())
