"""A correction as a unified diff. The user's file is only read."""

import difflib
import os
import re
from pathlib import Path

from .corrections import Edit
from .files import SourceFile


def patch_of(file: SourceFile, edit: Edit) -> str | None:
    """For `git apply` in the source folder. None for a paste, a notebook, or a file that is not UTF-8."""
    if file.root is None or file.cells:
        return None
    try:
        old = re.findall(r"[^\n]*\n|[^\n]+", Path(file.name).read_bytes().decode())
    except (OSError, ValueError):
        return None
    first, last = edit.replaced[0] - 1, edit.replaced[-1]
    if last > len(old):
        return None
    ending = "\r\n" if old[first].endswith("\r\n") else "\n"
    new = [*old[:first], *(line + ending for line in edit.lines), *old[last:]]
    name = Path(os.path.relpath(file.name, file.root)).as_posix()
    lines = difflib.unified_diff(old, new, f"a/{name}", f"b/{name}")
    return "".join(line if line.endswith("\n") else line + "\n\\ No newline at end of file\n" for line in lines)
