"""What the analysis of source finds. Nothing here holds a syntax tree."""

from dataclasses import dataclass
from typing import NamedTuple

GUARDED_BARRIER, GUARDED_COLLECTIVE, SWALLOWED = "NF101", "NF102", "NF201"
LOCAL_EXIT, UNEVEN_LOOP, JOINED_EVALUATION = "NF301", "NF302", "NF303"
SAMPLE_RANKS = 16
"""A rank test is tried on this many ranks, and on any other that it names."""


class Place(NamedTuple):
    file: str
    line: int
    column: int
    function: str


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

    @property
    def is_model_pass(self) -> bool:
        return "forward pass" in self.name or self.name.endswith("backward()")

    def in_words(self) -> str:
        if len(self.chain) == 1:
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
        return "only a part of the ranks"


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
    corrected: str | None = None


class Unread(NamedTuple):
    file: str
    line: int
    column: int
    reason: str
