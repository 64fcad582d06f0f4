"""A program's hazards, and where a log's frames lie in it."""

import ast
import contextlib
import functools
import posixpath
import re
from collections.abc import Iterable
from typing import NamedTuple

from ..events import Frame
from . import guards, handlers, loops
from .collectives import Collectives
from .context import contexts
from .files import SourceFile, read_files
from .model import Hazard, Unread
from .pastes import read_paste
from .scopes import Index, Scope
from .syntax import Function, calls_in, jump_of, last_name, span

_RULES = (guards.in_branches, handlers.swallowed, loops.local_exit, loops.uneven_loop, loops.joined_evaluation)
_IGNORE = re.compile(r"#.*nccl-forensics: *ignore(?:\[([^\]]*)\])?")


class Match(NamedTuple):
    """A frame of the log, found in the source."""

    file: SourceFile
    function: str
    line: int | None
    """None if the function is there and the line is not."""
    changed: bool


class Program:
    def __init__(self, files: list[SourceFile]) -> None:
        self.files = files
        self._index = Index(files)
        self._matches: dict[Frame, Match | None] = {}

    def __bool__(self) -> bool:
        """False if a paste turned out to hold no Python."""
        return bool(self.files)

    @functools.cached_property
    def hazards(self) -> list[tuple[SourceFile, Hazard]]:
        """The doubtful ones too, which a log may confirm."""
        collectives = Collectives(self._index)
        with contextlib.suppress(RecursionError):
            collectives.follow_objects()
        return [(file, hazard) for file in self.files for hazard in self._hazards_in(file, collectives)]

    def _hazards_in(self, file: SourceFile, collectives: Collectives) -> list[Hazard]:
        module = self._index.module(file, keep=False)
        found: list[Hazard] = []
        for scope in (scopes := module.walk()):
            try:
                found += guards.under_decorator(scope, collectives)
                for context in contexts(scope.node.body):
                    found += (hazard for rule in _RULES for hazard in rule(context, scope, collectives))
            except (RecursionError, ValueError):  # ValueError: a number too long to print
                file.unread = Unread(file.name, getattr(scope.node, "lineno", 1), 1, "too complex to follow")
        if not self._index.is_kept(module):
            collectives.forget(scopes)
            for scope in scopes:
                vars(scope).clear()  # scopes form cycles, and the collector may be off
        if file.guessed:
            found = [hazard for hazard in found if hazard.selection]  # the two readings differ in their `if`s
        return sorted(guards.without_pairs(found), key=lambda hazard: hazard.place)

    def sure_hazards(self) -> list[Hazard]:
        """Less those with an ignore comment, and one to a line."""
        found: dict[tuple[str, int], Hazard] = {}
        for file, hazard in self.hazards:
            if hazard.sure and not file.guessed and not _is_ignored(file, hazard):
                found.setdefault((file.name, hazard.place.line), hazard)
        return list(found.values())

    @property
    def unread(self) -> list[Unread]:
        """Complete once the hazards have been looked for."""
        return [file.unread for file in self.files if file.unread and not file.pasted]

    def match(self, frame: Frame) -> Match | None:
        if frame not in self._matches:
            path = _parts(frame.file)
            named = [file for file in self.files if not file.pasted and _parts(file.name)[-1] == path[-1]]
            found = [match for file in named if (match := self.match_in(file, frame))]
            self._matches[frame] = max(
                found, key=lambda match: (_shared_tail(_parts(match.file.name), path), not match.changed), default=None
            )
        return self._matches[frame]

    def match_in(self, file: SourceFile, frame: Frame) -> Match | None:
        name, text = frame.function.rpartition(".")[2], _squeezed(frame.source)
        scopes = [scope for scope in self._index.module(file).walk() if scope.name == name]
        numbers = [
            number
            for scope in scopes
            for number in (file.lines if isinstance(scope.node, ast.Module) else span(scope.node))
        ]
        if not file.pasted and frame.line in numbers and _squeezed(file.lines[frame.line]).startswith(text):
            return Match(file, name, frame.line, changed=False)
        if file.pasted and not scopes:
            numbers = list(file.lines)  # a fragment may lack its `def`
        alike = [number for number in numbers if text and _squeezed(file.lines.get(number, "")).startswith(text)]
        if file.pasted and not scopes and not alike:
            return None
        return Match(file, name, alike[0] if len(alike) == 1 else None, changed=not file.pasted)

    def functions_run_by(self, matches: Iterable[Match]) -> set[tuple[str, str]]:
        """The files and names of these functions, and of all that they may call."""
        pending = [scope for match in set(matches) for scope in self._scopes(match)]
        seen = set(pending)
        while pending:
            scope = pending.pop()
            for call in calls_in(scope.node.body):
                called = {self._index.callee(node, scope) for node in (call.func, *call.args)}
                # A framework calls the hooks of an object that the user only makes.
                if (made := self._index.resolve(call.func, scope)) and made.is_class:
                    called.update(made.children)
                new = {each for each in called if each} - seen
                seen |= new
                pending += new
        return {(scope.file.name, scope.name) for scope in seen}

    def always_runs(self, match: Match) -> bool:
        """Whether no test of any kind stands between the start of the function and this line."""
        for scope in self._scopes(match):
            holders = [each for each in contexts(scope.node.body) if match.line in span(each.statement)]
            if not holders:
                continue
            decorators = scope.node.decorator_list if isinstance(scope.node, Function) else []
            if any(last_name(each) not in ("no_grad", "inference_mode", "record") for each in decorators):
                return False
            earlier = [statement for each in holders for statement in each.block[: each.position]]
            tests = [each.statement.test for each in holders if isinstance(each.statement, ast.If)]
            exits = any(isinstance(each, ast.If) and jump_of(each.body) for each in earlier)
            return not exits and all(isinstance(t, ast.Compare) and last_name(t.left) == "__name__" for t in tests)
        return False

    def _scopes(self, match: Match) -> list[Scope]:
        return [scope for scope in self._index.module(match.file).walk() if scope.name == match.function]


def load_program(paths: list[str], pasted: list[tuple[str, list[tuple[int, str]]]]) -> Program:
    """`pasted` holds a log's name and those of its numbered lines among which there may be Python."""
    return Program([*read_files(paths), *(file for name, lines in pasted for file in read_paste(name, lines))])


def _is_ignored(file: SourceFile, hazard: Hazard) -> bool:
    comments = (_IGNORE.search(file.lines.get(line, "")) for line in (hazard.place.line, hazard.guard_line))
    return any(comment and (comment[1] is None or hazard.code in comment[1]) for comment in comments)


def _parts(path: str) -> list[str]:
    return posixpath.normpath(path.replace("\\", "/")).split("/")


def _shared_tail(one: list[str], other: list[str]) -> int:
    pairs = list(zip(reversed(one), reversed(other), strict=False))
    return next((count for count, (mine, theirs) in enumerate(pairs) if mine != theirs), len(pairs))


def _squeezed(text: str) -> str:
    return "".join(text.partition("#")[0].split())
