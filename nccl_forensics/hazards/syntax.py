"""Small questions about syntax trees."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence

Function = ast.FunctionDef | ast.AsyncFunctionDef
Loop = ast.For | ast.AsyncFor | ast.While
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_EVALUATION = re.compile(r"(?i)(?<![a-z])(?:eval|evaluat\w+|validat\w+|valid|val|test|predict)(?![a-z])")


def dotted(node: ast.AST) -> str:
    """Such as "self.model"; empty unless it is a chain of names."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else ""


def last_name(node: ast.AST) -> str:
    if isinstance(node, ast.Call):
        node = node.func
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def span(node: ast.stmt | ast.expr) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def blocks_of(statement: ast.stmt) -> list[list[ast.stmt]]:
    """The blocks that run as part of it, which a definition's do not."""
    if isinstance(statement, ast.Match):
        return [case.body for case in statement.cases]
    if isinstance(statement, _DEFINITIONS) or not hasattr(statement, "body"):
        return []
    handlers = [handler.body for handler in getattr(statement, "handlers", ())]
    return [statement.body, *handlers, getattr(statement, "orelse", []), getattr(statement, "finalbody", [])]


def statements_in(block: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    pending = list(reversed(block))
    while pending:
        yield (statement := pending.pop())
        for inner in reversed(blocks_of(statement)):
            pending += reversed(inner)


def own_calls(node: ast.AST) -> list[tuple[ast.Call, bool]]:
    """The calls outside its blocks, arguments first, each with whether it may be skipped."""
    found: list[tuple[ast.Call, bool]] = []
    pending = [] if isinstance(node, _DEFINITIONS) else [(node, False)]
    while pending:
        node, optional = pending.pop()
        if isinstance(node, ast.Call):
            found.append((node, optional))
        optional = optional or isinstance(node, ast.IfExp | ast.BoolOp)
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, (ast.stmt, ast.Lambda, ast.Name, ast.Constant, ast.expr_context)):
                pending.append((child, optional))
    return found[::-1]


def calls_in(block: Sequence[ast.stmt]) -> Iterator[ast.Call]:
    return (call for statement in statements_in(block) for call, _ in own_calls(statement))


def keyword_value(call: ast.Call, *names: str) -> ast.expr | None:
    return next((keyword.value for keyword in call.keywords if keyword.arg in names), None)


def is_constant(node: ast.AST | None, value: object) -> bool:
    return isinstance(node, ast.Constant) and node.value is value


def jump_of(block: Sequence[ast.stmt]) -> ast.stmt | None:
    return block[-1] if block and isinstance(block[-1], ast.Return | ast.Continue | ast.Break) else None


def sounds_like_evaluation(name: str) -> bool:
    return bool(_EVALUATION.search(name)) and not re.search("train|config|args", name)


def is_periodic_or_by_type(branch: ast.AST) -> bool:
    """`step % n == 0` comes true sooner or later, and `isinstance` asks what the caller has passed."""
    test = getattr(branch, "test", None)
    is_periodic = (
        isinstance(test, ast.Compare) and isinstance(test.left, ast.BinOp) and isinstance(test.left.op, ast.Mod)
    )
    return is_periodic or (
        isinstance(test, ast.Call) and last_name(test) == "isinstance" and "DTensor" in ast.unparse(test)
    )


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


def path_to(block: list[ast.stmt], line: int) -> list[tuple[ast.stmt, list[ast.stmt]]]:
    """The statements that hold the line, outermost first, each with those before it in its block."""
    for position, statement in enumerate(block):
        if line in span(statement):
            blocks = blocks_of(statement) or [getattr(statement, "body", [])]
            return [(statement, block[:position]), *(each for inner in blocks for each in path_to(inner, line))]
    return []


def holders_of(block: list[ast.stmt], line: int) -> list[ast.stmt]:
    return [statement for statement, _ in path_to(block, line)]
