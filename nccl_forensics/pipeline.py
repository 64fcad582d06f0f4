"""The stages in order, from inputs to a diagnosis."""

import contextlib
import gc
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from .diagnosis import Diagnosis, diagnose
from .parsing import Digest, digest_input
from .reading import MAX_RANKS, Input, InputError, Skipped
from .timeline import Layout, build_attempts

if TYPE_CHECKING:
    from .hazards import Program

_MAX_PASTES = 16
Item = TypeVar("Item")
Result = TypeVar("Result")
_WORTH_PROCESSES = 64 * 2**20
"""Below this many bytes, starting processes and sending results back costs more than it saves."""


def diagnose_inputs(
    inputs: list[Input],
    skipped: list[Skipped],
    layout: Layout,
    attempt: int | None = None,
    jobs: int | None = None,
    on_read: Callable[[Input], None] | None = None,
    sources: Sequence[str] = (),
) -> Diagnosis:
    for name, value in (("world size", layout.world_size), ("ranks per node", layout.ranks_per_node), ("jobs", jobs)):
        if value is not None and not 1 <= value <= MAX_RANKS:
            raise InputError(f"{name} must be from 1 to {MAX_RANKS:,}, not {value}")
    if jobs is None and sum(item.size for item in inputs) < _WORTH_PROCESSES:
        jobs = 1
    digests: list[Digest] = []
    with _collector_paused():
        for item, found in zip(inputs, in_processes(digest_input, inputs, jobs), strict=True):
            digests += found
            if on_read:
                on_read(item)
        require_readable(digests, skipped)
        return diagnose(build_attempts(digests, layout), digests, skipped, attempt, _program(sources, digests))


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


def in_processes(function: Callable[[Item], Result], items: Sequence[Item], jobs: int | None) -> Iterator[Result]:
    """The results in order."""
    workers = min(jobs or os.cpu_count() or 1, len(items), 61)
    if workers <= 1 or any(getattr(item, "content", None) is not None for item in items):
        yield from map(function, items)
        return
    from concurrent.futures import ProcessPoolExecutor
    from concurrent.futures.process import BrokenProcessPool

    # On Ctrl-C the workers die at once, without a traceback each.
    pool = ProcessPoolExecutor(workers, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_DFL))
    try:
        yield from pool.map(function, items, chunksize=max(1, len(items) // (16 * workers)))
    except BrokenProcessPool as error:
        raise InputError("a worker process was killed, perhaps for lack of memory; try --jobs 1") from error
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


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
