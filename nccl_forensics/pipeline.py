"""The stages in order, from inputs to a diagnosis."""

import contextlib
import gc
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from .diagnosis import Diagnosis, diagnose
from .parsing import Digest, digest_input
from .reading import MAX_RANKS, Input, InputError, Skipped
from .timeline import Layout, build_attempts
from .workers import ONE_PROCESS, Workers

if TYPE_CHECKING:
    from .hazards import Program

_MAX_PASTES = 16
_WORTH_PROCESSES = 64 * 2**20
"""Below this many bytes, starting processes and sending results back costs more than it saves."""


def diagnose_inputs(
    inputs: list[Input],
    skipped: list[Skipped],
    layout: Layout,
    attempt: int | None = None,
    workers: Workers = ONE_PROCESS,
    on_read: Callable[[Input], None] | None = None,
    sources: Sequence[str] = (),
) -> Diagnosis:
    for name, value in (("world size", layout.world_size), ("ranks per node", layout.ranks_per_node)):
        if value is not None and not 1 <= value <= MAX_RANKS:
            raise InputError(f"{name} must be from 1 to {MAX_RANKS:,}, not {value}")
    digests: list[Digest] = []
    with _collector_paused():
        for item, found in zip(inputs, _read_all(inputs, workers), strict=True):
            digests += found
            if on_read:
                on_read(item)
        require_readable(digests, skipped)
        return diagnose(build_attempts(digests, layout), digests, skipped, attempt, _program(sources, digests))


def _read_all(inputs: list[Input], workers: Workers) -> Iterator[list[Digest]]:
    small = workers == Workers() and sum(item.size for item in inputs) < _WORTH_PROCESSES
    if small or any(item.content is not None for item in inputs):
        return map(digest_input, inputs)
    return workers.map(digest_input, [item._replace(base=item.base or os.getcwd()) for item in inputs])


def _program(sources: Sequence[str], digests: list[Digest]) -> "Program | None":
    pasted = [(digest.file, digest.code) for digest in digests if digest.code][:_MAX_PASTES]
    if not sources and not pasted:
        return None
    from .hazards import load_program

    return load_program(list(sources), pasted)


def require_readable(digests: list[Digest], skipped: list[Skipped]) -> None:
    if any(digest.size and not digest.skipped for digest in digests):
        return
    reasons = [*skipped, *(Skipped(digest.file, digest.skipped or "empty") for digest in digests)]
    if not reasons:
        raise InputError("nothing to read: no files were found")
    others = f", and {len(reasons) - 1:,} more" if len(reasons) > 1 else ""
    raise InputError(f"nothing to read: {reasons[0].file} ({reasons[0].reason}){others}")


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Events hold no cycles, and the collector would walk millions of them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
