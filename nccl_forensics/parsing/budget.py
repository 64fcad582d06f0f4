"""Bounding Lark's work on one file."""

from collections import defaultdict


class Budget:
    """Counts Lark's parses, so that a file in which every line has a new shape still ends.

    Each anchor has an account, which may take no more parses than are left. So noise of one kind always leaves at least
    half for the messages that follow it.
    """

    def __init__(self, parses: float = float("inf")) -> None:
        self.parses = parses
        self.refused = 0
        self.account: object = None
        """Who pays for the next parse."""
        self._spent: dict[object, int] = defaultdict(int)

    @property
    def is_spent(self) -> bool:
        return self._spent[self.account] >= self.parses

    def spend(self) -> bool:
        if self.is_spent:
            self.refused += 1
            return False
        self.parses -= 1
        self._spent[self.account] += 1
        return True

    def renew(self, parses: int) -> None:
        self.parses = max(self.parses, parses)
        self._spent.clear()
