"""Source files: finding, reading and parsing them."""

import ast
import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from ..reading import InputError
from .model import Unread
from .notebooks import Script, script_of
from .syntax import parse

_MAX_BYTES = 8 * 2**20
_GLOBALS = re.compile(r"^\s+global ([\w, ]+)", re.MULTILINE)
_NOT_THE_USERS = {"site-packages", "node_modules", "__pycache__"}


class SourceFile:
    pasted = False
    guessed = False
    """Its indentation was lost, and this is the bolder of two readings."""

    def __init__(self, name: str, root: str | None = None) -> None:
        self.name, self.root = name, root
        self.unread: Unread | None = None
        self.cells: dict[int, int] = {}
        """Of a notebook that has been read."""
        self.mentions = functools.cache(self._mentions)

    @functools.cached_property
    def text(self) -> str:
        """Read when first needed. Empty if it cannot be, and then `unread` says why."""
        try:
            text, self.cells, broken_at = _read(Path(self.name))
            if broken_at:
                self.unread = Unread(self.name, broken_at, 1, f"cell {self.cells[broken_at]} is not valid Python")
            return text
        except (OSError, ValueError) as error:
            self.unread = Unread(self.name, 1, 1, getattr(error, "strerror", None) or str(error))
        return ""

    def _mentions(self, words: re.Pattern[str]) -> bool:
        return bool(words.search(self.text))

    @functools.cached_property
    def global_names(self) -> set[str]:
        return {name.strip() for names in _GLOBALS.findall(self.text) for name in names.split(",")}

    @functools.cached_property
    def lines(self) -> dict[int, str]:
        return dict(enumerate(self.text.split("\n"), 1))

    def tree(self) -> ast.Module:
        """Empty if the text does not parse, and then `unread` says why."""
        try:
            return parse(self.text)
        except SyntaxError as error:
            self.unread = Unread(self.name, error.lineno or 1, error.offset or 1, error.msg)
        return ast.Module([], [])


def read_files(paths: list[str]) -> list[SourceFile]:
    names: dict[str, tuple[str, str]] = {}
    for path in paths:
        if not os.path.exists(path):
            raise InputError(f"{path}: no such file or folder")
        for name in _python_files(path) if os.path.isdir(path) else [path]:
            names.setdefault(
                os.path.realpath(name), (name, path if os.path.isdir(path) else os.path.dirname(path) or ".")
            )
    if paths and not names:
        raise InputError(f"{paths[0]}: no Python files or notebooks were found")
    return [SourceFile(name, root) for name, root in names.values()]


def _python_files(folder: str) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".")
            and name not in _NOT_THE_USERS
            and not os.path.exists(os.path.join(parent, name, "pyvenv.cfg"))
        )
        yield from (
            os.path.normpath(os.path.join(parent, name)) for name in sorted(files) if name.endswith((".py", ".ipynb"))
        )


def _read(path: Path) -> Script:
    if not path.is_file():
        raise ValueError("not a regular file")
    is_a_notebook = path.suffix == ".ipynb"
    if path.stat().st_size > _MAX_BYTES * (8 if is_a_notebook else 1):  # a notebook holds its pictures too
        raise ValueError("too large for source code")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    return script_of(text) if is_a_notebook else Script(text, {})
