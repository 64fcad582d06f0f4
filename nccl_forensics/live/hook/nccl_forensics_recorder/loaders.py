"""Counting the batches of each pass over a DataLoader."""

from __future__ import annotations

import _thread
import contextlib
import functools
import re
import sys
import weakref
import zlib
from collections import Counter, deque
from typing import Any, Callable

from .stacks import Stack, described, is_the_users, stack_at

_KEPT_PASSES = 16
_DRAWS_A_BAR = re.compile(r"-packages/(?:tqdm|rich|fastprogress|alive_progress)/")
"""Often only rank 0 has a bar."""


class _Pass:
    def __init__(self, iterator: object, stack: Stack, site: int, number: int, length: int | None) -> None:
        self.iterator, self.stack, self.site, self.number = weakref.ref(iterator), stack, site, number
        self.length, self.batches, self.is_spent = length, 0, False


class Loaders:
    def __init__(self) -> None:
        self._uninstalled = _thread.allocate_lock()
        self._passes: deque[_Pass] = deque(maxlen=_KEPT_PASSES)
        self._current: weakref.WeakKeyDictionary[Any, _Pass] = weakref.WeakKeyDictionary()
        self._lengths: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._begun: Counter[int] = Counter()

    def install(self) -> None:
        """Raises until torch has defined these classes."""
        module = sys.modules["torch.utils.data.dataloader"]
        loader, iterator = module.DataLoader, module._BaseDataLoaderIter
        if not self._uninstalled.acquire(blocking=False):
            return
        # A sampler's own __len__ may draw random numbers, so only a length that the job asked for is known.
        wrapped = _then(loader.__len__, self._lengths.__setitem__), _then(loader.__iter__, self._begin)
        iterator.__next__ = self._counting(iterator.__next__)
        loader.__len__, loader.__iter__ = wrapped

    def _begin(self, loader: object, iterator: object) -> None:
        """Ranks make their loaders in any order, but begin the same pass from the same place."""
        stack = stack_at(sys._getframe())
        place = [(line, function) for file, line, function in stack if not _DRAWS_A_BAR.search(file)]
        site = zlib.crc32(repr(place).encode())
        self._begun[site] += 1
        self._current[iterator] = begun = _Pass(iterator, stack, site, self._begun[site], self._lengths.get(loader))
        self._passes.append(begun)

    def _counting(self, method: Callable[[Any], Any]) -> Callable[[Any], Any]:
        @functools.wraps(method)
        def __next__(iterator: Any) -> Any:
            try:
                batch = method(iterator)
            except StopIteration:
                self._count(iterator, is_spent=True)
                raise
            self._count(iterator, is_spent=False)
            return batch

        return __next__

    def _count(self, iterator: object, is_spent: bool) -> None:
        with contextlib.suppress(Exception):
            current = self._current[iterator]
            current.batches += not is_spent
            current.is_spent = is_spent or current.batches == current.length

    def passes(self) -> list[dict[str, Any]]:
        return [
            {
                "site": each.site,
                "number": each.number,
                "batches": each.batches,
                "length": each.length,
                "spent": each.is_spent,
                "open": self._is_open(each),
                "stack": described(tuple(frame for frame in each.stack if is_the_users(frame[0]))[-3:]),
            }
            for each in list(self._passes)
        ]

    def _is_open(self, each: _Pass) -> bool:
        """A loop lets go of its iterator as it ends, unless the workers persist."""
        iterator = each.iterator()
        is_kept = each.is_spent and getattr(iterator, "_persistent_workers", False)
        return iterator is not None and self._current.get(iterator) is each and not is_kept

    def worker_pids(self) -> list[int]:
        return [worker.pid for each in list(self._passes) for worker in getattr(each.iterator(), "_workers", ())]


def _then(method: Callable[[Any], Any], note: Callable[[Any, Any], None]) -> Callable[[Any], Any]:
    @functools.wraps(method)
    def noting(loader: Any) -> Any:
        result = method(loader)
        with contextlib.suppress(Exception):
            note(loader, result)
        return result

    return noting
