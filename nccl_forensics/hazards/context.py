"""Walks a function's statements, each with the code that would run after it."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from .syntax import Loop, blocks_of, jump_of


class Context(NamedTuple):
    block: list[ast.stmt]
    position: int
    outer: "Context | None"

    @property
    def statement(self) -> ast.stmt:
        return self.block[self.position]

    def enclosing(self) -> Iterator["Context"]:
        context = self.outer
        while context:
            yield context
            context = context.outer

    @property
    def loop(self) -> Loop | None:
        return next((each.statement for each in self.enclosing() if isinstance(each.statement, Loop)), None)

    def skipped_by(self, jump: ast.stmt | None) -> list[ast.stmt]:
        """What a `continue`, `break` or `return` here passes over. With None, all that follows."""
        skipped: list[ast.stmt] = []
        for context in (self, *self.enclosing()):
            if context is not self and isinstance(loop := context.statement, Loop):
                if not isinstance(jump, ast.Continue):
                    skipped += [each for each in loop.body if (each.end_lineno or 0) < self.statement.lineno]
                if isinstance(jump, ast.Continue | ast.Break):
                    break
            rest = context.block[context.position + 1 :]
            skipped += rest
            if isinstance(jump_of(rest), ast.Return):
                break
        return skipped


def contexts(block: list[ast.stmt], outer: Context | None = None) -> Iterator[Context]:
    for position, statement in enumerate(block):
        yield (context := Context(block, position, outer))
        for inner in blocks_of(statement):
            yield from contexts(inner, context)
