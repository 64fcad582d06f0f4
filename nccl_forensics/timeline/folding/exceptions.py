"""What a traceback means for the process that printed it."""

from enum import Enum, auto

from ...events import Absentees, Echo, Event, Exit, Fault, Fingerprint, Kill, OutOfStep, Stack, StuckWork
from ..sites import site_of

_VICTIMS = (Echo, Fingerprint, Absentees, OutOfStep, StuckWork, Kill, Exit)
_UNREADABLE = ("UnpicklingError", "EOFError")
_RECEIVED_ERRORS = (*_UNREADABLE, "DistBackendError", "DistNetworkError", "TimeoutError")


class Role(Enum):
    OWN = auto()
    """The process's own error, caught or not."""
    WAIT = auto()
    """It waited for others, and was let down."""
    INTERRUPT = auto()
    """A signal reached it, or its parent died."""
    IN_HANDLER = auto()
    """A signal handler raised it."""


def role_of(stack: Stack, line: tuple[Event, ...]) -> Role:
    """`line` holds the events of the traceback's last line, the stack among them."""
    if stack.exception == "KeyboardInterrupt" or _lost_its_parent(stack):
        return Role.INTERRUPT
    return Role.WAIT if _names_a_victim(line) or _broke_in_a_collective(stack, line) else Role.OWN


def seems_uncaught(stack: Stack) -> bool:
    if stack.speaker.launcher_pid is not None:
        return False  # it came through torch's own logger, as compiler warnings do
    if stack.speaker.role in ("summary", "spawn") or stack.speaker.rank is not None or stack.chained:
        return True
    return site_of(stack.frames).from_entry_point or (not stack.whole and bool(stack.frames))


def _names_a_victim(line: tuple[Event, ...]) -> bool:
    said = set(map(type, line))
    return Fault not in said and not said.isdisjoint(_VICTIMS)


def _broke_in_a_collective(stack: Stack, line: tuple[Event, ...]) -> bool:
    site = site_of(stack.frames)
    if stack.exception is None:
        return site.communicates
    # What arrives in a collective that paired wrongly cannot be unpickled.
    return bool(site.op) and stack.exception.endswith(_RECEIVED_ERRORS) and len(line) == 1


def _lost_its_parent(stack: Stack) -> bool:
    """A spawned child first reads its task from a pipe, which ends early only if the parent has died."""
    reading = bool(stack.frames) and stack.frames[-1].function == "_main"
    in_spawn = reading and stack.frames[-1].file.endswith("multiprocessing/spawn.py")
    return in_spawn and (stack.exception or "").endswith(_UNREADABLE)
