"""Where the analysis stands in a program."""

import ast
import contextlib
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..files import SourceFile
from ..imports import Imports
from ..model import EvenLoop, Hazard, Place, Reach, Source, Step, Variance
from ..syntax import span
from .arguments import Arguments
from .ranks import ALL_RANKS
from .values import NOTHING, Class, Definition, Scope, Table, Value

Node = ast.stmt | ast.expr | ast.ExceptHandler
Ending = Literal["continue", "break", "return", "exit", "fatal"] | None
"""How a block ends on every path, unless it may run to its last line."""
Writes = dict[tuple[int, str], tuple[Table, Value]]


@dataclass
class Jump:
    ending: Ending
    node: ast.stmt
    is_explained: bool = False
    """A test that surely varies has been found to decide it."""


@dataclass
class Pending:
    """Waits to learn which collectives a rank passes over, if it leaves here."""

    ending: Ending
    position: int
    settle: Callable[[list[Reach], range], None]
    """Gets those collectives, and the lines of the loop that is left."""
    later: list[Reach] = field(default_factory=list)
    region: range = range(0)


@dataclass
class Summary:
    """What following a function has cost and shown so far."""

    steps: int = 0
    start: int = 0
    """Which start last followed it."""
    is_short: bool = True
    reaches: Sequence[Reach] = ()


class Control(NamedTuple):
    """What decides whether, or how often, the current line runs."""

    variance: Variance | None = None
    active: frozenset[int] = ALL_RANKS
    contexts: frozenset[str] = frozenset()
    """Such as "loop", "join" or "no_sync"."""
    passes: Variance | None = None
    """Why a loop around it runs more often on some ranks."""

    def within(self, context: str) -> "Control":
        return self._replace(contexts=self.contexts | {context})


@dataclass
class Frame:
    scope: Scope
    name: str = "<module>"
    definition: Definition | None = None
    entered: Control = field(default_factory=Control)
    detours: int = 0
    """How many calls deep it is in code that comes to no collective."""
    owner: Class | None = None
    """Whose body this is."""
    shared: dict[str, Table] = field(default_factory=dict)
    """Its global and nonlocal names."""
    jumps: list[Jump] = field(default_factory=list)
    pending: list[Pending] = field(default_factory=list)
    returns: list[tuple[Value, Control]] = field(default_factory=list)
    yielded: Value | None = None
    is_endless: bool = False
    swallows: bool = False
    """It yields inside a `try` whose handler carries on."""
    skipping: Variance | None = None
    """Why some ranks have jumped over the current line."""
    may_have_returned: bool = False
    changed: set[str] = field(default_factory=set)
    """Parameters whose object it changed in place."""
    rebound: set[str] = field(default_factory=set)


class Run(ABC):
    def __init__(self, imports: Imports, may_communicate: Callable[[SourceFile, str], bool]) -> None:
        self.imports, self.may_communicate = imports, may_communicate
        self.modules: dict[SourceFile, Scope] = {}
        self.frames: list[Frame] = []
        self.control = Control()
        self.trace: list[Reach] = []
        self.hazards: list[Hazard] = []
        self.even_loops: list[EvenLoop] = []
        self.journal: list[tuple[Table, str, Value | None]] = []
        self.generators: Table = {}
        """The seed of each library's random numbers."""
        self.defined: list[Definition] = []
        self.called: set[tuple[str, int]] = set()
        self.entry: ast.AST | None = None
        """The function where the analysis began."""
        self.files_written = self.evaluations = 0
        self.summaries: dict[ast.AST, Summary] = defaultdict(Summary)
        self.starts = self.steps = self.steps_left = 0
        self.sees_the_start = False
        """Whether the analysis began where the program does."""

    @abstractmethod
    def evaluate(self, node: ast.expr) -> Value: ...

    @abstractmethod
    def execute(self, block: Sequence[ast.stmt]) -> Ending: ...

    @abstractmethod
    def call(self, function: Value, arguments: Arguments, node: ast.expr | ast.stmt) -> Value: ...

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    @property
    def file(self) -> SourceFile:
        return self.frames[-1].scope.file

    @property
    def repetition(self) -> Variance | None:
        """Why ranks run the current line different numbers of times."""
        return self.frame.skipping or self.control.variance

    def place(self, node: Node) -> Place:
        return Place(self.file.name, node.lineno, node.col_offset + 1, self.frame.name)

    def step(self, node: Node, note: str) -> Step:
        return Step(self.file.name, node.lineno, note)

    def origin(self, source: Source, node: Node, note: str, sure: bool = True) -> Variance:
        return Variance(source, (self.step(node, note),), sure)

    def reach(self, op: str | None, name: str, node: ast.expr | ast.stmt, sure: bool = True) -> Reach:
        return Reach(op, name, (self.place(node),), span(node), sure)

    def communicate(self, reach: Reach) -> None:
        self.trace.append(
            reach._replace(conditional=True, behind_a_flag=True) if self.frame.may_have_returned else reach
        )

    def store(self, table: Table, name: str, value: Value) -> None:
        self.journal.append((table, name, table.get(name)))
        table[name] = value

    def undo(self, mark: int) -> Writes:
        """Take back what was stored since the journal had this length."""
        writes: Writes = {}
        for table, name, old in reversed(self.journal[mark:]):
            writes.setdefault((id(table), name), (table, table.get(name, NOTHING)))
            if old is None:
                table.pop(name, None)
            else:
                table[name] = old
        del self.journal[mark:]
        return writes

    @contextlib.contextmanager
    def under(self, control: Control) -> Iterator[None]:
        outer, self.control = self.control, control
        try:
            yield
        finally:
            self.control = outer

    @contextlib.contextmanager
    def inside(self, frame: Frame) -> Iterator[Frame]:
        frame.entered = self.control
        self.frames.append(frame)
        try:
            with self.under(self.control):
                yield frame
        finally:
            self.frames.pop()

    @contextlib.contextmanager
    def aside(self, steps: int) -> Iterator[None]:
        """For code that ran earlier, such as an import. What it stores stays, and what it calls does not count."""
        kept = self.journal, self.trace, self.hazards, self.defined, self.called, self.steps_left
        self.journal, self.trace, self.hazards, self.defined, self.called, self.steps_left = (
            [],
            [],
            [],
            [],
            set(),
            steps,
        )
        try:
            with self.under(Control()):
                yield
        finally:
            self.journal, self.trace, self.hazards, self.defined, self.called, self.steps_left = kept
