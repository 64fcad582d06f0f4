"""Running one function over many items: here, in local processes, or on a Dask cluster."""

import os
import signal
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from .reading import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_PROCESSES = 61
"""Windows allows no more."""
_PATIENCE_S = 5


@dataclass(frozen=True)
class Workers:
    jobs: int | None = None
    """None is one process to a CPU."""
    dask: str | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"jobs must be 1 or more, not {self.jobs}")

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """The results in order."""
        if self.dask:
            return _on_dask(function, items, self.dask)
        count = min(self.jobs or _usable_cpus(), len(items), _MOST_PROCESSES)
        return map(function, items) if count <= 1 else _in_processes(function, items, count)


ONE_PROCESS = Workers(jobs=1)


def _usable_cpus() -> int:
    # A batch job is often given a few CPUs of a large machine.
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _in_processes(function: Callable[[Item], Result], items: Sequence[Item], count: int) -> Iterator[Result]:
    from concurrent.futures import ProcessPoolExecutor
    from concurrent.futures.process import BrokenProcessPool

    # On Ctrl-C the workers die at once, without a traceback each.
    pool = ProcessPoolExecutor(count, initializer=signal.signal, initargs=(signal.SIGINT, signal.SIG_DFL))
    try:
        yield from pool.map(function, items, chunksize=max(1, len(items) // (16 * count)))
    except BrokenProcessPool as error:
        raise InputError("a worker process was killed, perhaps for lack of memory; try --jobs 1") from error
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _on_dask(function: Callable[[Item], Result], items: Sequence[Item], address: str) -> Iterator[Result]:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--dask needs: pip install 'dask[distributed]'") from error
    try:
        client = Client(address, timeout=_PATIENCE_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=6 * _PATIENCE_S)
            # The scheduler gives a lost worker's items to the others.
            for future in client.map(function, items, pure=False):
                yield future.result()
                future.release()
        except InputError:
            raise
        except Exception as error:  # whatever went wrong on the cluster comes back as its own type
            problem = f"{type(error).__name__}: {error}"[:300]
            raise InputError(
                f"the Dask cluster failed ({problem}); it needs workers with nccl-forensics installed"
            ) from error
