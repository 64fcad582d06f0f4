"""Frozen, typed events, each with its origin. This stage imports no other."""

from .kinds import (
    Absentees,
    Activity,
    Caught,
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
    LoaderPass,
    NcclCall,
    Notice,
    OutOfStep,
    Piece,
    Progress,
    Record,
    SharedFrames,
    Stack,
    Stopped,
    StuckWork,
    WorkStatus,
)
from .origin import NOBODY, STREAM, Origin, Speaker, from_clock, to_clock
from .selecting import EventList, precedes

__all__ = [
    "NOBODY", "STREAM", "Absentees", "Activity", "Caught", "Communicator", "Desync", "Dump", "DumpSignal",
    "DumpedGroup", "Echo", "Entry", "Event", "EventList", "Exit", "Fault", "Fingerprint", "Frame", "Identity", "Issued",
    "Kill", "Launches", "LoaderPass", "NcclCall", "Notice", "Origin", "OutOfStep", "Piece", "Progress", "Record",
    "SharedFrames", "Speaker", "Stack", "Stopped", "StuckWork", "WorkStatus", "from_clock", "precedes", "to_clock",
]  # fmt: skip
