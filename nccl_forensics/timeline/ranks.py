"""Sets of ranks as runs. One line can name rank 1,999,999, and the ranks that it implies must cost nothing."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

Run = tuple[int, int]
"""The first and the last rank."""


@dataclass(frozen=True)
class Ranks:
    runs: tuple[Run, ...] = ()
    """In order, and with gaps between them."""

    @classmethod
    def of(cls, numbers: Iterable[int]) -> "Ranks":
        if isinstance(numbers, Ranks):
            return numbers
        if isinstance(numbers, range):
            return cls(((numbers.start, numbers.stop - 1),) if numbers else ())
        present = set(numbers)
        firsts = sorted([number for number in present if number - 1 not in present])
        lasts = sorted([number for number in present if number + 1 not in present])
        return cls(tuple(zip(firsts, lasts, strict=True)))

    def without(self, numbers: Iterable[int]) -> "Ranks":
        holes, kept = iter(Ranks.of(numbers).runs), []
        hole = next(holes, None)
        for first, last in self.runs:
            while hole and hole[0] <= last:
                kept.append((first, hole[0] - 1))
                first = max(first, hole[1] + 1)
                if hole[1] > last:
                    break
                hole = next(holes, None)
            kept.append((first, last))
        return Ranks(tuple(run for run in kept if run[0] <= run[1]))

    def plus(self, numbers: Iterable[int]) -> "Ranks":
        others = Ranks.of(numbers)
        everyone = Ranks.of(range(max((last + 1 for _, last in (*self.runs, *others.runs)), default=0)))
        return everyone.without(everyone.without(self).without(others))

    def __len__(self) -> int:
        return sum(last - first + 1 for first, last in self.runs)

    def __iter__(self) -> Iterator[int]:
        return itertools.chain.from_iterable(range(first, last + 1) for first, last in self.runs)
