"""Python stacks as plain data. A frame is never kept, because it holds its tensors."""

from __future__ import annotations

import linecache
import os
import sys
import sysconfig
from types import FrameType, TracebackType
from typing import Any, Tuple

Stack = Tuple[Tuple[str, int, str], ...]
"""File, line and function, outermost first."""
_HERE = os.path.dirname(__file__)
_NOT_THE_USERS = (_HERE, sysconfig.get_path("stdlib"), "<frozen", "<string")
_MAX_FRAMES = 200


def is_the_users(file: str) -> bool:
    return not file.startswith(_NOT_THE_USERS) and "-packages" + os.sep not in file


def stack_at(frame: FrameType | None) -> Stack:
    found = []
    while frame:
        found.append((frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name))
        frame = frame.f_back
    return _without_ours(found[_MAX_FRAMES::-1])


def stack_of_thread(thread: int) -> Stack:
    return stack_at(sys._current_frames().get(thread))


def stack_of_error(trace: TracebackType) -> Stack:
    """From the program's start, and not only from the handler."""
    found = [*stack_at(trace.tb_frame.f_back)]
    each: TracebackType | None = trace
    while each and len(found) < _MAX_FRAMES:
        found.append((each.tb_frame.f_code.co_filename, each.tb_lineno or 0, each.tb_frame.f_code.co_name))
        each = each.tb_next
    return _without_ours(found)


def _without_ours(frames: list[tuple[str, int, str]]) -> Stack:
    return tuple(frame for frame in frames if not frame[0].startswith(_HERE))


def described(stack: Stack) -> list[dict[str, Any]]:
    return [
        {"file": file, "line": line, "function": function, "source": linecache.getline(file, line).strip()[:200]}
        for file, line, function in stack
    ]
