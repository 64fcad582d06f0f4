"""From an input to the open logs that it holds."""

import os
from collections.abc import Iterator

from . import archives, limits
from .finding import arrange, unwanted
from .limits import InputError
from .model import Input, Skipped, Source, reason_for
from .streams import decompressed, opened


def open_input(item: Input) -> Iterator[Source | Skipped]:
    """Each source is valid until the next is asked for. Damage raises whatever its library raises."""
    max_bytes = limits.MAX_EXPANDED_BYTES
    if item.size:
        max_bytes = min(max_bytes, max(2**30, item.size * limits.MAX_EXPANSION_RATIO))
    return _open(item, max_bytes, depth=0)


def _open(item: Input, max_bytes: int, depth: int) -> Iterator[Source | Skipped]:
    with opened(item) as stream:
        is_local = item.content is None and "://" not in item.name
        modified = os.fstat(stream.fileno()).st_mtime if is_local else item.modified
        source = Source(item.name, decompressed(item.name, stream), max_bytes, modified)
        if not archives.is_archive(item.name):
            yield source._replace(older=_older_parts(item, max_bytes, depth)) if item.older else source
            return
        if depth == limits.MAX_ARCHIVE_NESTING:
            raise InputError(f"{item.name}: archives nest more than {depth} deep, which is the limit")
        for member in _arranged(archives.members(source, nested=depth > 0)):
            yield from [member] if isinstance(member, Skipped) else _open_or_skip(member, max_bytes, depth + 1)


def _older_parts(item: Input, max_bytes: int, depth: int) -> Iterator[Source | Skipped]:
    for part in item.older:
        yield from _open_or_skip(part._replace(base=item.base), max_bytes, depth)


def _open_or_skip(item: Input, max_bytes: int, depth: int) -> Iterator[Source | Skipped]:
    try:
        yield from _open(item, max_bytes, depth)
    except InputError:
        raise
    except Exception as error:  # one bad file must not cost those after it
        yield Skipped(item.name, reason_for(error))


def _arranged(members: Iterator[Input | Skipped]) -> Iterator[Input | Skipped]:
    """A tar can be read only forwards, so its smaller members are held, and then treated as a folder's files are."""
    held: list[Input] = []
    held_bytes = 0
    try:
        for count, member in enumerate(members, 1):
            limits.check_count(count)
            if isinstance(member, Skipped):
                yield member
            elif reason := unwanted(member.name):
                yield Skipped(member.name, reason)
            elif member.size > limits.MAX_HELD_BYTES:
                yield member
            else:
                if held_bytes + member.size > limits.MAX_HELD_BYTES:
                    yield from _release(held)
                    held_bytes = 0
                held.append(archives.in_memory(member))
                held_bytes += member.size
    except InputError:
        raise
    except Exception:
        yield from _release(held)
        raise
    yield from _release(held)


def _release(held: list[Input]) -> list[Input | Skipped]:
    logs, copies = arrange(held)
    held.clear()
    return [*logs, *copies]
