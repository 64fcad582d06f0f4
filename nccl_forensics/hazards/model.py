"""What the analysis of source finds. Nothing here holds a syntax tree."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

GUARDED_BARRIER, GUARDED_COLLECTIVE, SWALLOWED = "NF101", "NF102", "NF201"
LOCAL_EXIT, UNEVEN_LOOP, JOINED_EVALUATION = "NF301", "NF302", "NF303"
UNUSED_PARAMETERS = "NF401"
UNEQUAL_SHARES = "gives shares of unequal length, unless the ranks divide the whole"
SAMPLE_RANKS = 16
"""A rank test is tried on this many ranks, and on any other that it names."""


class Place(NamedTuple):
    file: str
    line: int
    column: int
    function: str


Source = Literal["rank", "data", "clock", "file", "signal", "random", "machine", "error"]
_MAX_STEPS = 6


class Step(NamedTuple):
    file: str
    line: int
    note: str


class Variance(NamedTuple):
    """Why a value is not the same on all ranks."""

    source: Source
    path: tuple[Step, ...]
    """From where the difference arises."""
    sure: bool = True

    @property
    def doubted(self) -> "Variance":
        return self._replace(sure=False) if self.sure else self

    def through(self, step: Step) -> "Variance":
        if any(each.line == step.line and each.file == step.file for each in self.path):
            return self
        kept = self.path
        if len(kept) >= _MAX_STEPS:  # tests say more than assignments
            dropped = next((each for each in kept[1:] if not each.note.startswith("decides")), kept[2])
            kept = tuple(each for each in kept if each is not dropped)
        return Variance(self.source, (*kept, step), self.sure)


class Reach(NamedTuple):
    """A collective, and the calls that lead to it."""

    op: str | None
    """As the watchdog names it, but BARRIER for a barrier. None if it depends on the configuration."""
    name: str
    chain: tuple[Place, ...]
    """Outermost first."""
    span: range
    """The lines of the outermost call."""
    sure: bool
    in_subgroup: bool = False
    conditional: bool = False
    """It may run any number of times, none included."""
    behind_a_flag: bool = False
    """A setting decides whether it runs, and a caller may know that it does not."""
    role: Literal["call", "forward", "buffers", "backward", "parameters", "switch"] = "call"

    @property
    def is_model_pass(self) -> bool:
        return self.role not in ("call", "switch")

    def in_words(self) -> str:
        if len(self.chain) == 1 or self.chain[-1].function.startswith("<"):
            return self.name
        return f"{self.name} in {self.chain[-1].function}()"


class Selection(NamedTuple):
    """The ranks that take one side of a rank test."""

    ranks: frozenset[int]
    tried: frozenset[int]
    sure: bool
    """Whether the other ranks certainly stay out, whatever the rest of the test comes to."""
    numbering: str
    """"global", "local", or "unknown" if the test compares the rank with a value that the source does not give."""

    @property
    def is_rank0(self) -> bool:
        return self.numbering != "unknown" and self.ranks == {0}

    @property
    def is_minority(self) -> bool:
        return 2 * len(self.ranks) < len(self.tried)

    def admits(self, rank: int | None, local_rank: int | None = None) -> bool | None:
        if self.numbering == "local":
            # Rank 0 is local rank 0 under every launcher.
            rank = 0 if local_rank is None and rank == 0 else local_rank
        if rank is None or self.numbering == "unknown":
            return None
        if rank in self.tried:
            return rank in self.ranks
        return False if len(self.ranks) == 1 else True if len(self.tried - self.ranks) == 1 else None

    def in_words(self) -> str:
        noun = "local rank" if self.numbering == "local" else "rank"
        others = self.tried - self.ranks
        if self.numbering != "unknown" and len(self.ranks) == 1:
            return f"only {noun} {min(self.ranks)}"
        if self.numbering != "unknown" and len(others) == 1:
            return f"every rank but {noun} {min(others)}"
        return "only a subset of the ranks"


@dataclass(frozen=True)
class Hazard:
    code: str
    message: str
    place: Place
    guard_line: int
    """The line of the test, handler or loop that makes the collective unsafe."""
    reaches: tuple[Reach, ...]
    """The collectives that some ranks may miss."""
    sure: bool
    selection: Selection | None = None
    in_evaluation: bool = False
    variance: Variance | None = None
    region: range = range(0)
    """The lines of the loop that a rank leaves or runs out of, in the file of `place`."""

    began_in: tuple[str, str | None] = ("", None)
    """The file and the function where the analysis began. None for a method, which a framework may call."""

    @property
    def is_of_plain_shares(self) -> bool:
        return self.variance is not None and self.variance.path[0].note == UNEQUAL_SHARES

    @property
    def line_to_edit(self) -> Step:
        """The shard or the filter, and not the loop; the branch in a forward pass; else the guarded caller."""
        if self.code == UNEVEN_LOOP and self.variance:
            # Where the rank comes from is never at fault, but the first test or loop that uses it.
            uses = (each for each in self.variance.path if each.note.startswith("decides"))
            return next(uses if self.variance.source == "rank" else iter(()), self.variance.path[0])
        return Step(
            self.place.file, self.guard_line if self.code == UNUSED_PARAMETERS else self.place.line, self.message
        )

    @property
    def path(self) -> list[Step]:
        """From the value that varies to the collective."""
        steps = [*self.variance.path] if self.variance else []
        for reach in self.reaches[:1]:
            steps += [
                Step(place.file, place.line, f"calls {inner.function}()") for place, inner in pairwise(reach.chain)
            ]
            steps.append(
                Step(
                    reach.chain[-1].file,
                    reach.chain[-1].line,
                    f"{reach.name} {'must run on' if reach.role == 'parameters' else 'needs'} every rank",
                )
            )
        return steps


class EvenLoop(NamedTuple):
    """A loop over batches that every rank runs equally often."""

    file: str
    lines: range


class Unread(NamedTuple):
    file: str
    line: int
    column: int
    reason: str
