"""Recovers Python from a paste, where prose surrounds it and its indentation may be uneven or lost."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from .files import SourceFile
from .syntax import parse

_MAX_LINES = 3000
_MAX_CONTINUATION = 20
_MAX_DEPTH = 40
_FOLLOWS = {
    "elif": ("if", "elif"),
    "else": ("if", "elif", "except", "for", "while"),
    "except": ("try", "except"),
    "finally": ("try", "except"),
}
_OPENER = {"elif": "if 0: pass\n", "else": "if 0: pass\n", "except": "try: pass\n", "finally": "try: pass\n"}
_QUOTED = re.compile(r"^(?:> ?)+")
_TYPOGRAPHY = str.maketrans("\u201c\u201d\u2018\u2019\xa0", "\"\"'' ")


class _Statement(NamedTuple):
    rows: list[tuple[int, str]]
    indent: int
    keyword: str
    opens: bool
    after_prose: bool

    @property
    def decorates(self) -> bool:
        return self.rows[0][1].startswith("@")

    @property
    def defines(self) -> bool:
        return self.decorates or self.keyword in ("def", "class")


class _Block(NamedTuple):
    keyword: str
    indent: int
    flat: bool
    """Its body is no deeper than its header, so only the keywords can tell where it ends."""
    takes_lines: bool
    """False for a block on one line, which is kept only for its `else` or `except`."""


class Paste(SourceFile):
    """Its lines are indented afresh, and keep the numbers that they have in the log."""

    pasted = True

    def __init__(self, name: str, rows: list[tuple[int, str]], guessed: bool) -> None:
        super().__init__(name)
        self.text = "\n".join(text for _, text in rows)
        self.guessed = guessed
        self._numbers = [number for number, _ in rows]
        self.lines = dict(reversed(rows))

    def tree(self) -> ast.Module:
        tree = super().tree()
        for node in ast.walk(tree):
            for attribute in ("lineno", "end_lineno"):
                if row := getattr(node, attribute, None):
                    setattr(node, attribute, self._numbers[min(row, len(self._numbers)) - 1])
        return tree


def read_paste(name: str, lines: list[tuple[int, str]]) -> list[SourceFile]:
    """Without indentation an `if` surely holds one statement, and perhaps its whole paragraph: two readings."""
    statements = _without_stray_decorators(list(_statements(sorted(dict(lines).items())[-_MAX_LINES:])))
    cautious, bold = _indented(statements, bold=False), _indented(statements, bold=True)
    readings: list[SourceFile] = [Paste(name, cautious, guessed=False)] if cautious else []
    return readings if bold == cautious else [*readings, Paste(name, bold, guessed=True)]


def _statements(lines: list[tuple[int, str]]) -> Iterator[_Statement]:
    lines = [(n, _QUOTED.sub("", text).translate(_TYPOGRAPHY).expandtabs(4).rstrip("` \r")) for n, text in lines]
    lines = [(number, text) for number, text in lines if text.strip() and not text.lstrip().startswith("#")]
    index, after_prose = 0, False
    while index < len(lines):
        first, found = lines[index][1], None
        keyword = re.split(r"\W", first.strip().removeprefix("async "), maxsplit=1)[0]
        rows: list[tuple[int, str]] = []
        for number, text in lines[index : index + _MAX_CONTINUATION]:
            rows.append((number, text.strip()))
            code = "\n".join(text for _, text in rows)
            if (opens := _opens_block(code, keyword)) is not None:
                found = _Statement(rows, len(first) - len(first.lstrip()), keyword, opens, after_prose)
                break
            if sum(map(code.count, "([{")) <= sum(map(code.count, ")]}")) and not code.endswith("\\"):
                break
        if found:
            yield found
        index += len(rows) if found else 1
        # An indented line that does not parse is an elision, such as "<snip>", and ends nothing.
        after_prose = not found and first == first.lstrip()


def _opens_block(code: str, keyword: str) -> bool | None:
    """None if it is not Python."""
    if code.startswith("@"):
        code += "\ndef decorated(): pass"
    closer = "\nfinally: pass" if keyword == "try" else ""
    for opens in (False, True):
        try:
            body = parse(_OPENER.get(keyword, "") + code + "\n pass" * opens + closer).body
        except SyntaxError:
            continue
        # "Thanks" and "Error: timeout" are valid Python too.
        is_remark = isinstance(body[0], ast.Expr | ast.AnnAssign) and not {"(", "="} & set(code) if body else True
        return None if is_remark and code not in ("...", "yield") else opens
    return None


def _without_stray_decorators(statements: list[_Statement]) -> list[_Statement]:
    """A line such as "@someone" addresses a person."""
    kept: list[_Statement] = []
    for statement in reversed(statements):
        if not statement.decorates or (kept and kept[-1].defines):
            kept.append(statement)
    return kept[::-1]


class _Outline:
    """The rows written so far, each indented by the blocks that were open at it."""

    def __init__(self) -> None:
        self.rows: list[tuple[int, str]] = []
        self.blocks: list[_Block] = []
        self.awaits_body = False

    def add(self, number: int, text: str) -> None:
        self.rows.append((number, "    " * len(self.blocks) + text))
        self.awaits_body = False

    def close(self, depth: int, continued: bool = False) -> None:
        while len(self.blocks) > depth:
            if self.awaits_body:
                self.add(self.rows[-1][0], "pass")
            if self.blocks.pop().keyword == "try" and not (continued and len(self.blocks) == depth):
                self.add(self.rows[-1][0], "finally: pass")

    def partner_of(self, statement: _Statement) -> int | None:
        """The depth of the block that an `else` or its like continues."""
        keywords = _FOLLOWS.get(statement.keyword, ())
        depths = [depth for depth, block in enumerate(self.blocks) if block.keyword in keywords]
        return min(reversed(depths), key=lambda depth: abs(self.blocks[depth].indent - statement.indent), default=None)


def _indented(statements: list[_Statement], bold: bool) -> list[tuple[int, str]]:
    outline = _Outline()
    for index, statement in enumerate(statements):
        number, keyword = statement.rows[0][0], statement.keyword
        if (partner := outline.partner_of(statement)) is not None:
            outline.close(partner, continued=True)
        elif index and not outline.awaits_body and not statements[index - 1].decorates:
            gap = number - statements[index - 1].rows[-1][0] > 1
            outline.close(
                0 if statement.after_prose else _depth_of(statements, index, outline.blocks, bold and not gap)
            )
        outline.close(_MAX_DEPTH)
        if keyword in _FOLLOWS and partner is None:
            statement = statement._replace(rows=[(number, "if ...:")], opens=True, keyword="if")
        for offset, (number, text) in enumerate(statement.rows):
            outline.add(number, "    " * bool(offset) + text)
        if statement.opens or keyword in ("if", "elif", "try", "except"):
            flat = all(each.indent <= statement.indent for each in statements[index + 1 : index + 2])
            outline.blocks.append(_Block(statement.keyword, statement.indent, flat, statement.opens))
            outline.awaits_body = statement.opens
    outline.close(0)
    return outline.rows


def _depth_of(statements: list[_Statement], index: int, blocks: list[_Block], bold: bool) -> int:
    statement = statements[index]
    left = statements[index - 1].keyword in ("return", "continue", "break", "raise", "pass")
    next_header = next((each.keyword for each in statements[index : index + 12] if each.opens), "")
    for depth, block in enumerate(blocks):
        if not block.flat or not block.takes_lines:
            ended = statement.indent <= block.indent or not block.takes_lines
        elif statement.defines or statement.indent < block.indent:
            ended = True
        elif block.keyword in ("if", "elif", "else", "except", "finally"):
            awaits_else = block.keyword in _FOLLOWS.get(next_header, ())
            ended = not awaits_else and (not bold or left or statement.keyword == "if")
        else:
            ended = False
        if ended:
            return depth
    return len(blocks)
