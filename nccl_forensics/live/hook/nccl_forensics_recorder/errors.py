"""The exceptions that the user's code caught, and the one that ended it. Their messages may hold data, and are left."""

from __future__ import annotations

import contextlib
import functools
import logging
import sys
from types import CodeType, TracebackType
from typing import Any, Callable, NamedTuple

from .stacks import Stack, described, is_the_users, stack_at, stack_of_error

_KEPT = 8
_NO_FAULT = (StopIteration, StopAsyncIteration, ImportError, AttributeError)
_FREE_TOOL_IDS = (4, 3)


class _Caught(NamedTuple):
    exception: str
    stack: Stack
    depth: int
    """Of the handler's frame in the stack."""
    handler_line: int


class Errors:
    def __init__(self, on_the_end: Callable[[], None]) -> None:
        """A launcher ends the other ranks within moments of the first, so a failure cannot wait for atexit."""
        self._on_the_end = on_the_end
        self.uncaught: tuple[str, Stack] | None = None
        self.exit_stack: Stack = ()
        self.has_failed = False
        self._counts: dict[_Caught, int] = {}
        self._last: tuple[object, _Caught] | None = None

    def watch_the_end(self) -> None:
        """init_process_group wraps the hook that it finds, and mp.spawn calls sys.exit in its handler."""
        sys.excepthook = _after(self._on_uncaught, sys.excepthook)
        sys.exit = _after(self._on_exit, sys.exit)

    def _on_uncaught(self, kind: type[BaseException], error: object, trace: TracebackType) -> None:
        self.has_failed, self.uncaught = True, (kind.__name__, stack_of_error(trace))
        self._on_the_end()

    def _on_exit(self, status: object = None) -> None:
        kind, error, trace = sys.exc_info()
        self.has_failed, self.exit_stack = self.has_failed or bool(status), self.exit_stack or stack_at(sys._getframe())
        if status and kind and trace and trace.tb_frame.f_code.co_name == "_wrap":
            self._on_uncaught(kind, error, trace)

    def watch_handlers(self) -> None:
        monitoring = getattr(sys, "monitoring", None)
        tool = monitoring and next((each for each in _FREE_TOOL_IDS if monitoring.get_tool(each) is None), None)
        if monitoring and tool:
            events = monitoring.events
            monitoring.use_tool_id(tool, "nccl-forensics")
            monitoring.register_callback(tool, events.EXCEPTION_HANDLED, self._on_handled)
            monitoring.register_callback(tool, events.RERAISE, self._on_raised_again)
            monitoring.set_events(tool, events.EXCEPTION_HANDLED | events.RERAISE)
            return
        # Tracing would slow every call, so an older Python shows only the handlers that log or print.
        logger = logging.Logger
        logger.isEnabledFor = _after(self._on_output, logger.isEnabledFor)  # type: ignore[method-assign]
        for stream in (sys.stdout, sys.stderr):
            stream.write = _after(self._on_output, stream.write)  # type: ignore[method-assign]

    def _on_output(self, *arguments: object) -> None:
        self._note_once(*sys.exc_info()[1:])

    def look_at(self, thread: int) -> None:
        """A rank may wait inside `finally` or a silent handler. From 3.12 that was seen as it began."""
        if (3, 10) <= sys.version_info < (3, 12):
            with contextlib.suppress(Exception):
                self._note_once(*sys._current_exceptions()[thread][1:])

    def _note_once(self, error: BaseException | None, trace: TracebackType | None) -> None:
        if error and trace and is_the_users(trace.tb_frame.f_code.co_filename):
            is_noted = self._last and self._last[0] == _mark(error, trace.tb_frame.f_code)
            if not (is_noted and self._last and self._last[1].stack == stack_of_error(trace)):  # it may write often
                self._note(error, trace, trace.tb_frame.f_lineno)

    def _on_handled(self, code: CodeType, offset: int, error: BaseException) -> None:
        # An error here would be raised in the user's code.
        with contextlib.suppress(Exception):
            if error.__traceback__ and is_the_users(code.co_filename):
                line = next(line for _, end, line in code.co_lines() if end > offset and line)
                self._note(error, error.__traceback__, line)

    def _on_raised_again(self, code: CodeType, offset: int, error: BaseException) -> None:
        """As by `finally`, `with`, or a handler of another kind."""
        with contextlib.suppress(Exception):
            if self._last and self._last[0] == _mark(error, code):
                self._counts[self._last[1]] -= 1
                self._last = None

    def _note(self, error: BaseException, trace: TracebackType, handler_line: int) -> None:
        if not isinstance(error, Exception) or isinstance(error, _NO_FAULT):
            return
        stack = stack_of_error(trace)
        caught = _Caught(type(error).__name__, stack, len(stack_at(trace.tb_frame)) - 1, handler_line)
        self._last = _mark(error, trace.tb_frame.f_code), caught
        self._counts[caught] = self._counts.pop(caught, 0) + 1
        if len(self._counts) > 4 * _KEPT:
            del self._counts[next(iter(self._counts))]

    def caught(self) -> list[dict[str, Any]]:
        """Oldest first."""
        return [
            {**each._asdict(), "stack": described(each.stack), "times": times}
            for each, times in [pair for pair in list(self._counts.items()) if pair[1] > 0][-_KEPT:]
        ]


def _mark(error: BaseException, code: CodeType) -> object:
    """The error itself would keep its frames' tensors, and its address alone is soon another's."""
    return id(error), type(error), id(code)


def _after(note: Callable[..., None], function: Callable[..., Any]) -> Any:
    @functools.wraps(function)
    def noting(*arguments: Any, **keywords: Any) -> Any:
        with contextlib.suppress(Exception):
            note(*arguments)
        return function(*arguments, **keywords)

    return noting
