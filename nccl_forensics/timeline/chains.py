"""Giving each traceback of a chain its whole path.

A traceback lists the frames that its exception passed through, so one that was caught starts at the frame that caught
it. The exception that this frame then raised has the callers.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from ..events import Event, EventList, Frame, Stack

Frames = tuple[Frame, ...]
_LONGEST_CHAIN = 16


def join_chains(events: EventList) -> EventList:
    stacks = events.only(Stack)
    if not any(stack.chained for stack in stacks):
        return events
    joined: dict[int, Event] = {}
    for chain in _chains(stacks):
        joined.update(zip(map(id, chain), _with_whole_paths(chain), strict=True))
    return EventList(joined.get(id(event), event) for event in events)


def is_raised_again(first: Stack, second: Stack) -> bool:
    """Whether a handler printed `first`, and then let the same exception go on to its callers."""
    inner = first.frames[1:]
    longer = 0 < len(first.frames) < len(second.frames)
    return longer and first.exception == second.exception and second.frames[len(second.frames) - len(inner) :] == inner


def _chains(stacks: list[Stack]) -> Iterator[list[Stack]]:
    """Oldest exception first. The frames of a traceback that is not whole may be another process's."""
    latest: dict[object, list[Stack]] = {}
    for stack in stacks:
        if stack.kind != "exception":
            continue
        stream = stack.origin.file, stack.speaker.stream
        if not stack.chained or not stack.whole:
            yield latest.pop(stream, [])
        if stack.whole and stack.frames:
            latest.setdefault(stream, []).append(stack)
    yield from latest.values()


def _with_whole_paths(chain: list[Stack]) -> list[Stack]:
    if not 1 < len(chain) <= _LONGEST_CHAIN:
        return chain
    paths = [stack.frames for stack in chain]
    for index in reversed(range(len(chain) - 1)):
        if (catcher := _catcher(paths[index][0], paths[index + 1])) is not None:
            paths[index] = paths[index + 1][:catcher] + paths[index]
    for index in range(1, len(chain)):
        if _only_rewords(paths[index], paths[index - 1]):
            paths[index] = paths[index - 1]
    return [replace(stack, frames=path) for stack, path in zip(chain, paths, strict=True)]


def _catcher(first: Frame, later: Frames) -> int | None:
    """The frame that caught an exception has moved on to its handler. A decorator's other frames have not."""
    places = [index for index, frame in enumerate(later) if _same_function(frame, first) and frame.line != first.line]
    return places[0] if len(places) == 1 else None


def _only_rewords(later: Frames, earlier: Frames) -> bool:
    """Whether the handler's own `raise` is all that the later traceback adds."""
    depth = len(later) - 1
    same_callers = depth < len(earlier) and later[:depth] == earlier[:depth]
    return same_callers and _same_function(later[depth], earlier[depth]) and later[depth].source.startswith("raise ")


def _same_function(one: Frame, other: Frame) -> bool:
    return one.function == other.function and one.file == other.file
