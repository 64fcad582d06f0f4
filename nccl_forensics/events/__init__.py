"""Frozen, typed events, each with its origin. This stage imports no other."""

from .kinds import (
    Absentees,
    Activity,
    Communicator,
    Desync,
    Dump,
    DumpedGroup,
    DumpSignal,
    Echo,
    Entry,
    Event,
    Exit,
    Fault,
    Fingerprint,
    Frame,
    Identity,
    Issued,
    Kill,
    Launches,
    NcclCall,
    Notice,
    OutOfStep,
    Piece,
    Progress,
    SharedFrames,
    Stack,
    Stopped,
    StuckWork,
    WorkStatus,
)
from .origin import NOBODY, STREAM, Origin, Speaker, from_clock, to_clock
from .selecting import EventList, precedes

__all__ = [
    "NOBODY", "STREAM", "Absentees", "Activity", "Communicator", "Desync", "Dump", "DumpSignal", "DumpedGroup", "Echo",
    "Entry", "Event", "EventList", "Exit", "Fault", "Fingerprint", "Frame", "Identity", "Issued", "Kill", "Launches",
    "NcclCall", "Notice", "Origin", "OutOfStep", "Piece", "Progress", "SharedFrames", "Speaker", "Stack", "Stopped",
    "StuckWork", "WorkStatus", "from_clock", "precedes", "to_clock",
]  # fmt: skip
