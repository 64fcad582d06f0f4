"""What a diagnosis is made of. Renderers lay these out and decide nothing."""

from dataclasses import dataclass, field

from ..events import Event, Frame
from ..events import precedes as precedes
from ..events.text import shareable
from ..timeline import Process

HIGH, MEDIUM, LOW, POSSIBLE = 3.0, 2.0, 1.0, 0.5
"""Weights. A finding's confidence is the highest of the first three that its weight reaches."""
HEDGE = "\0"
"""Stands in a summary where "probably" or "perhaps" goes, once the confidence is known."""
_QUOTE_CHARACTERS = 320


@dataclass(frozen=True)
class Evidence:
    file: str
    line: int | None
    text: str
    note: str
    focus: int = field(default=0, repr=False, compare=False)
    """Where the telling part of `text` starts."""


@dataclass(frozen=True)
class Location:
    file: str
    line: int


@dataclass(frozen=True)
class GuiltyCode:
    """The user's line at fault with its guard, and the same code put right. All text is already shareable."""

    file: str
    lines: list[tuple[int, str]]
    guilty_line: int
    guard_line: int | None
    note: str
    corrected: str | None


@dataclass(eq=False)
class Finding:
    cause: str
    weight: float
    summary: str
    evidence: list[Evidence] = field(default_factory=list)
    """What speaks for this cause, beyond what shows who lagged."""
    against: list[str] = field(default_factory=list)
    culprits: list[Process] = field(default_factory=list)
    suspects: list[Process] = field(default_factory=list)
    action: str = "fix_code"
    all_ranks: bool = False
    location: Location | None = None
    bad_hosts: list[str] = field(default_factory=list)
    """Only with evidence against a host's hardware or network."""
    kind: str | None = None
    """The variety of this cause, where the advice depends on it."""
    outcome: str = "failed"
    code: GuiltyCode | None = None


def cite(event: Event, note: str, text: str | None = None) -> Evidence:
    origin = event.origin
    if text is not None:
        return Evidence(*origin.place, shareable(text), shareable(note))
    # Masking comes first, so that trimming cannot part a key from the name that gives it away.
    whole = shareable(origin.text).rstrip()
    focus = min(len(shareable(origin.text[: origin.focus])), len(whole))
    start = max(0, focus - _QUOTE_CHARACTERS // 4) if len(whole) > _QUOTE_CHARACTERS else 0
    start += len(whole[start:]) - len(whole[start:].lstrip())
    return Evidence(*origin.place, whole[start:][:_QUOTE_CHARACTERS], shareable(note), max(0, focus - start))


def locate(frames: tuple[Frame, ...]) -> Location | None:
    return Location(frames[-1].file, frames[-1].line) if frames else None
