"""The fast path: Lark parses each shape of text once, and later text of that shape reuses the spans.

A shape is the text with its digits masked, and its hex digits too for the rules that hold pointers.
"""

import functools
import re
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Generic, NamedTuple, TypeVar

from . import grammar
from .budget import Budget
from .literals import Literals

DIGITS = bytes.maketrans(b"123456789", b"0" * 9)
HEX = bytes.maketrans(b"123456789abcdef", b"0" * 15)
_MASKS = {"hex": HEX, "digits": DIGITS, "none": None}
WINDOW_BYTES = 4096
_HEAD_BYTES = 1024
_IN_A_LIST = b"0123456789, "
_MAX_SHAPES = 20_000


class Plan:
    """How to cut the fields out of any text of one shape."""

    __slots__ = ("cut", "end", "focus", "names", "rule", "spans")

    def __init__(self, rule: str, end: int, fields: Sequence[tuple[str, int, int]]) -> None:
        self.rule, self.end = rule, end
        self.names = tuple(name for name, _, _ in fields)
        self.spans = [(start, stop) for _, start, stop in fields]
        self.cut = cutter(self.spans)
        # A message's numbers say more than its words, so a short quote starts just before the first.
        self.focus = max(0, fields[0][1] - len("WorkNCCL(SeqNum=")) if fields else 0


def cutter(spans: Sequence[tuple[int, int]]) -> Callable[[bytes], tuple[bytes, ...]]:
    slices = [slice(*span) for span in spans]
    if len(slices) > 1:
        return itemgetter(*slices)
    if slices:
        return lambda text, only=slices[0]: (text[only],)  # type: ignore[misc]
    return lambda text: ()


Known = TypeVar("Known")


class ShapeMemo(Generic[Known]):
    def __init__(self) -> None:
        self.known: dict[bytes, Known] = {}
        self.failures: dict[bytes, int] = {}

    def remember(self, shape: bytes, value: Known) -> None:
        if len(self.known) > _MAX_SHAPES:
            self.known.clear()
        self.known[shape] = value

    def failed_again(self, shape: bytes) -> bool:
        """One corrupt line must not hide the good lines of its shape, so a failure is believed only when repeated."""
        if len(self.failures) > _MAX_SHAPES:
            self.failures.clear()
        self.failures[shape] = self.failures.get(shape, 0) + 1
        return self.failures[shape] >= 3


class _Rules:
    """The rules that share an anchor and a head, with the shapes that they have met."""

    def __init__(self, rows: list[grammar.Anchored]) -> None:
        self.rows = rows
        self._whole = [row for row in rows if row.family != "remains"]
        self._remains = [row for row in rows if row.family == "remains"]
        self.anchor = rows[0].anchor.encode()
        masks = {row.mask for row in rows}
        self.mask = _MASKS[masks.pop()] if len(masks) == 1 else None
        self.has_head = rows[0].head is not None
        self.plans: ShapeMemo[Plan | None] = ShapeMemo()

    @functools.cached_property
    def head(self) -> re.Pattern[bytes]:
        return re.compile(f"(?:{self.rows[0].head})[ \\t]*{re.escape(self.rows[0].anchor)}\\Z".encode())

    @staticmethod
    def _longest(rows: list[grammar.Anchored], window: bytes) -> tuple[str, grammar.Parse] | None:
        parses = [(row.rule, parse) for row in rows if (parse := grammar.family(row.family).parse(row.rule, window))]
        return max(parses, key=lambda each: each[1].end, default=None)

    def parse(self, window: bytes, shape: bytes | None, budget: Budget) -> Plan | None:
        if shape in self.plans.known:
            return self.plans.known[shape]
        if not budget.spend():
            return None
        rule, parse = self._longest(self._whole, window) or self._longest(self._remains, window) or ("", None)
        if parse is None:
            if shape is not None and self.plans.failed_again(shape):
                self.plans.remember(shape, None)
            return None
        plan = Plan(rule, parse.end, parse.fields)
        # A token that ends inside a masked run would end elsewhere in another line of this shape.
        if shape is not None and not any(shape[end - 1 : end + 1] == b"00" for end in parse.boundaries):
            self.plans.remember(shape, plan)
        return plan


class Messages:
    """Finds the messages of all anchored families."""

    def __init__(self) -> None:
        rows = grammar.anchors()
        literals = sorted({row.anchor for row in rows})
        # An anchor stands for those that start with it, so that the longest message at a place can be chosen.
        roots = [a for i, a in enumerate(literals) if not any(map(a.startswith, literals[max(0, i - 8) : i]))]
        shared: dict[tuple[str, str | None], list[grammar.Anchored]] = {}
        for row in rows:
            shared.setdefault((row.anchor, row.head), []).append(row)
        self._rules: dict[str, list[_Rules]] = {root: [] for root in roots}
        for (anchor, _), each in shared.items():
            self._rules[next(filter(anchor.startswith, roots))].append(_Rules(each))
        self._candidates = list(self._rules.values())
        self.families = [
            {row.family for r in rules for row in r.rows if row.rule != "relevant"} for rules in self._candidates
        ]
        self.ignores_digits = [all(r.mask for r in rules) for rules in self._candidates]
        self.anchors = [root.encode() for root in roots]
        self.literals = Literals(self.anchors)

    def match(
        self, line: bytes, at: int, anchor: int, floor: int, budget: Budget, reuse: bool = True
    ) -> tuple[int, Plan] | None:
        """The start and plan of the longest message that holds this anchor and starts at `floor` or later."""
        best = None
        for rules in self._candidates[anchor]:
            if not line.startswith(rules.anchor, at):
                continue
            start = at
            if rules.has_head:
                if not (head := rules.head.search(line, max(floor, _head_reach(line, at)), at + len(rules.anchor))):
                    continue
                start = head.start()
            window = line[start : at + WINDOW_BYTES]
            plan = rules.parse(window, window.translate(rules.mask) if reuse else None, budget)
            if plan and (best is None or start + plan.end > best[0] + best[1].end):
                best = start, plan
        return best


def _head_reach(line: bytes, at: int) -> int:
    """How far before an anchor its message may start. Only a list of ranks can be longer than the usual bound."""
    middle = at - _HEAD_BYTES // 2
    if middle > 0 and not line[middle : middle + 64].strip(_IN_A_LIST):
        middle = len(line[:middle].rstrip(_IN_A_LIST))
    return middle - _HEAD_BYTES // 2


class Found(NamedTuple):
    rule: str
    start: int
    end: int
    fields: tuple[tuple[str, int, int], ...]


class Searcher:
    """Finds the rules of one family anywhere in a short text."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._locator = grammar.locator(name)
        self._parses: dict[tuple[str, bytes], grammar.Parse | None] = {}

    def search(self, text: bytes) -> list[Found]:
        found, at = [], 0
        while match := self._locator.search(text, at):
            rule, start = str(match.lastgroup), match.start()
            # The margin is for optional tails and look-aheads.
            window = text[start : match.end() + 80]
            key = rule, window.translate(DIGITS)
            if key not in self._parses:
                if len(self._parses) > _MAX_SHAPES:
                    self._parses.clear()
                self._parses[key] = grammar.family(self._name).parse(rule, window)
            at = start + 1
            if parse := self._parses[key]:
                at = start + parse.end
                found.append(Found(rule, start, at, tuple((n, start + a, start + b) for n, a, b in parse.fields)))
        return found


@functools.cache
def messages() -> Messages:
    return Messages()


@functools.cache
def searcher(name: str) -> Searcher:
    return Searcher(name)


def parse_unanchored(rule: str, text: bytes) -> dict[str, str] | None:
    plan = _unanchored_plan(rule, text[:600].translate(DIGITS))
    if plan is None:
        return None
    return {name: value.decode(errors="replace") for name, value in zip(plan.names, plan.cut(text), strict=True)}


@functools.lru_cache(_MAX_SHAPES)
def _unanchored_plan(rule: str, shape: bytes) -> Plan | None:
    parse = grammar.family("unanchored").parse(rule, shape)
    return Plan(rule, parse.end, parse.fields) if parse else None
