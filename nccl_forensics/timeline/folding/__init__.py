"""Folding an attempt's events into one record for each process."""

from collections.abc import Callable
from typing import Any

from ...events import (
    Absentees,
    Communicator,
    Desync,
    Dump,
    DumpSignal,
    Echo,
    Event,
    EventList,
    Exit,
    Fault,
    Fingerprint,
    Identity,
    Issued,
    Kill,
    Launches,
    NcclCall,
    Notice,
    OutOfStep,
    Progress,
    Record,
    Stack,
    Stopped,
    StuckWork,
    WorkStatus,
)
from ..identity import Identities
from ..model import Attempt
from . import course, endings, stacks, waits
from .folder import Folder

__all__ = ["Folder", "fold"]

_HANDLERS: dict[type[Event], Callable[[Folder, Any], None]] = {
    Absentees: waits.add_absentees,
    Communicator: course.add_communicator,
    Desync: waits.add_absentees,
    Dump: course.add_dump,
    DumpSignal: waits.add_dump_signal,
    Echo: waits.add_echo,
    Exit: endings.add_exit,
    Fault: endings.add_fault,
    Fingerprint: waits.add_fingerprint,
    Identity: course.add_identity,
    Issued: course.add_issued,
    Kill: endings.add_kill,
    Launches: course.add_launches,
    NcclCall: course.add_nccl_call,
    Notice: course.add_notice,
    OutOfStep: waits.add_out_of_step,
    Progress: course.add_progress,
    Record: stacks.add_record,
    Stack: stacks.add_stack,
    Stopped: endings.add_stopped,
    StuckWork: waits.add_stuck_work,
    WorkStatus: waits.add_status,
}
_SAID_BY_AN_ERROR = {Absentees, Echo, Fault, Fingerprint, OutOfStep}
"""These say nothing of a rank whose signal handler raised the error."""


def fold(attempt: Attempt, identities: Identities) -> Folder:
    folder, line_end = Folder(attempt, identities), 0
    for index, event in enumerate(attempt.events):
        kind = type(event)
        if index >= line_end:
            folder.lent, folder.in_handler = None, False
            if kind is Stack or kind is Fingerprint:
                line_end = _enter_line(folder, index)
        if not folder.in_handler or kind not in _SAID_BY_AN_ERROR:
            _HANDLERS[kind](folder, event)
    waits.add_observed_stall(folder)
    return folder


def _enter_line(folder: Folder, index: int) -> int:
    """Returns the index after the line."""
    events = folder.attempt.events
    start, end = _line_around(events, index)
    folder.line = events[start:end]
    if type(stack := events[index]) is Stack and stack.kind == "exception":
        folder.in_handler = stacks.raised_in_handler(folder, stack)
        if start == index:
            folder.lent = stacks.owner_of_traceback(folder, stack)
    return end


def _line_around(events: EventList, index: int) -> tuple[int, int]:
    """The span of the events that share this one's line. All those of a dump or a snapshot do."""
    number, file = events[index].origin.line, events[index].origin.file
    start, end = index, index + 1
    while start and events[start - 1].origin.line == number and events[start - 1].origin.file == file:
        start -= 1
    while end < len(events) and events[end].origin.line == number and events[end].origin.file == file:
        end += 1
    return start, end
