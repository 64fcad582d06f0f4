"""Source files: finding, reading and parsing them."""

import ast
import functools
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

from ..reading import InputError
from .model import Unread

_MAX_BYTES = 8 * 2**20
_NOT_THE_USERS = {"site-packages", "node_modules", "__pycache__"}


class SourceFile:
    pasted = False
    guessed = False
    """Its indentation was lost, and this is the bolder of two readings."""

    def __init__(self, name: str, text: str, unread: Unread | None = None) -> None:
        self.name, self.text, self.unread = name, text, unread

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


def parse(text: str) -> ast.Module:
    """Raises only SyntaxError."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except (RecursionError, MemoryError) as error:
        raise SyntaxError("nested too deeply") from error
    except ValueError as error:
        raise SyntaxError(str(error)) from error


def read_files(paths: list[str]) -> list[SourceFile]:
    names: dict[str, str] = {}
    for path in paths:
        if not os.path.exists(path):
            raise InputError(f"{path}: no such file or folder")
        for name in _python_files(path) if os.path.isdir(path) else [path]:
            names.setdefault(os.path.realpath(name), name)
    if paths and not names:
        raise InputError(f"{paths[0]}: no Python files were found")
    return [_read(name) for name in names.values()]


def _python_files(folder: str) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith(".")
            and name not in _NOT_THE_USERS
            and not os.path.exists(os.path.join(parent, name, "pyvenv.cfg"))
        )
        yield from (os.path.normpath(os.path.join(parent, name)) for name in sorted(files) if name.endswith(".py"))


def _read(name: str) -> SourceFile:
    path = Path(name)
    try:
        if path.is_file() and path.stat().st_size <= _MAX_BYTES:
            return SourceFile(name, path.read_text(encoding="utf-8-sig", errors="replace"))
        reason = "too large for source code" if path.is_file() else "not a regular file"
    except OSError as error:
        reason = error.strerror or "unreadable"
    return SourceFile(name, "", Unread(name, 1, 1, reason))
