"""A notebook as the script that its code cells make."""

import json
import re
from typing import NamedTuple

from .syntax import parse

_MAGIC = re.compile(r"^([ \t]*)(?:(?:\w+ = )?[%!](?:.*\\\n)*.*|\?.*|[\w.]+\?+)$", re.MULTILINE)
_HOLDS_PYTHON = re.compile(r"%%(?:time|capture|writefile \S+\.py|px)\b")


class Script(NamedTuple):
    text: str
    """Each line keeps its place in the file, where Jupyter wrote it one to a line."""
    cells: dict[int, int]
    """For each line its cell, from 1."""
    broken_at: int | None = None
    """The first line of the first cell that is left out because it does not parse."""


def script_of(notebook: str) -> Script:
    """Raises ValueError."""
    try:
        cells = enumerate(json.loads(notebook)["cells"], 1)
        texts = {number: "".join(cell["source"]) for number, cell in cells if cell["cell_type"] == "code"}
    except (KeyError, TypeError, RecursionError, ValueError) as error:
        raise ValueError("not a whole notebook") from error
    rows, lines, position, numbers = notebook.split("\n"), [""], 0, {}
    broken_at = None
    for number, text in texts.items():
        python = _python_in(text)
        for original, code in zip(
            text.splitlines(True), ("#" if python is None else python).splitlines(), strict=False
        ):
            position = _row_of(original, rows, position)
            broken_at = broken_at or (position if python is None else None)
            lines += [*[""] * (position - len(lines)), code]
            numbers[position] = number
    return Script("\n".join(lines[1:]), numbers, broken_at)


def _python_in(cell: str) -> str | None:
    """None if it does not parse."""
    if cell.startswith("%%") and not _HOLDS_PYTHON.match(cell):
        return ""
    for code in (cell, _MAGIC.sub(lambda magic: magic[1] + "pass" + "\n" * magic[0].count("\n"), cell)):
        try:
            parse(code)
        except SyntaxError:
            continue
        return code
    return None


def _row_of(line: str, rows: list[str], after: int) -> int:
    """From 1. Where the file is written otherwise, the lines simply follow one another."""
    spellings = {json.dumps(line, ensure_ascii=is_ascii) for is_ascii in (False, True)}
    found = (number for number in range(after, len(rows)) if rows[number].strip().removesuffix(",") in spellings)
    return next(found, after) + 1
