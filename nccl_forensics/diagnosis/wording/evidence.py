"""Quotes from the logs, and the account of a finding that they go into."""

import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ...events import Dump, Event, Frame
from ...events.text import shareable
from ...timeline import Call, Process
from .phrases import call_in_words, place, shortened, verb, who

if TYPE_CHECKING:
    from ...hazards import Hazard

CITED_CHARACTERS = 320
_SOURCE_CHARACTERS = 80
_CPP_PATH = re.compile(r"\[(?:enforce fail at )?[^\s\]]*/[^\s\]]*\.(?:cc|cpp|h):\d+\] ")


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
    patch: str | None = None


@dataclass
class Account:
    summary: str
    evidence: list[Evidence] = field(default_factory=list)
    location: Location | None = None
    notes: list[str] = field(default_factory=list)
    code: GuiltyCode | None = None
    hazard: "Hazard | None" = None


def cite(event: Event, note: str, text: str | None = None) -> Evidence:
    origin = event.origin
    if text is not None:
        return Evidence(*origin.place, shareable(text), shareable(note))
    # Masking comes first, so that trimming cannot part a key from the name that gives it away.
    whole = _CPP_PATH.sub("", shareable(origin.text)).rstrip()
    focus = min(len(_CPP_PATH.sub("", shareable(origin.text[: origin.focus]))), len(whole))
    start = max(0, focus - CITED_CHARACTERS // 4) if len(whole) > CITED_CHARACTERS else 0
    start += len(whole[start:]) - len(whole[start:].lstrip())
    # The text stays a piece of the line, which a program can search for. Reports mark the cut.
    return Evidence(*origin.place, whole[start:][:CITED_CHARACTERS], shareable(note), max(0, focus - start))


def cite_call(processes: list[Process], call: Call, remark: str = "") -> Evidence:
    # The check of TORCH_DISTRIBUTED_DEBUG=DETAIL raises before the call begins.
    did = "came to" if call.mismatch else verb(processes, "waits in", "wait in")
    waits = f"{who(processes)} {did} {call_in_words(call)}"
    note = f"{waits}{place(call)}{own_line(call.site.user_frames)}{remark}"
    if isinstance(call.event, Dump):
        entry = f"group {call.group}, #{call.seq_num}: {call.op} {list(call.shape or ())}, pending"
        return cite(call.event, note, entry)
    return cite(call.event, note)


def own_line(frames: tuple[Frame, ...]) -> str:
    """The user's innermost line, as the traceback quotes it."""
    source = shareable(frames[-1].source.strip()) if frames else ""
    return f": {shortened(source, _SOURCE_CHARACTERS)}" if source else ""


def locate(frames: tuple[Frame, ...]) -> Location | None:
    return Location(frames[-1].file, frames[-1].line) if frames else None
