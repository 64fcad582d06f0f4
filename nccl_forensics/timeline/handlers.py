"""Finding where a signal handler broke into a stack.

Python runs a handler on the main thread, on top of whatever that was doing. The frames below it say where the rank
stood. Those from the handler on, and whatever they raise, only show what the signal set off.
"""

import functools
import itertools
import re

from msgspec.structs import replace

from ..events import Frame, Stack

_SIGNAL = r"sig(?:term|int|hup|quit|alrm|usr[12]?)"
_HANDLES_A_SIGNAL = re.compile(
    rf"(?:^|_){_SIGNAL}(?:_|$|handler)|(?:^|_)sig(?:nal)?_?handler|(?:^|_)(?:handle|on|catch)_(?:\w+_)?sig(?:nal)?$"
)
_LIBRARY_HANDLERS = {
    "__call__": "trainer/connectors/signal_connector.py",
    "_terminate_process_handler": "elastic/multiprocessing/api.py",
}


def before_the_signal(stack: Stack) -> Stack | None:
    """A sample of where the rank stood, if this stack passes through a handler."""
    depth = _handler_depth(stack.frames)
    if depth is None:
        return None
    exception = stack.exception if stack.exception == "KeyboardInterrupt" else None
    return replace(stack, kind="sample", frames=stack.frames[:depth], exception=exception, message="")


@functools.lru_cache(4096)
def _handler_depth(frames: tuple[Frame, ...]) -> int | None:
    calls = enumerate(itertools.pairwise(frames), 1)
    return next((depth for depth, (caller, frame) in calls if _was_entered_by_a_signal(caller, frame)), None)


def _was_entered_by_a_signal(caller: Frame, frame: Frame) -> bool:
    """A program may also call a function with such a name, and its caller's line then says so."""
    name = frame.function.rpartition(".")[2]
    if name in _LIBRARY_HANDLERS:
        return frame.file.endswith(_LIBRARY_HANDLERS[name])
    installs = name.lstrip("_").startswith(("register", "install", "set", "init", "add"))
    return bool(_HANDLES_A_SIGNAL.search(name.lower())) and not installs and name not in caller.source
