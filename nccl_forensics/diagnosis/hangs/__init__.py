"""Explaining a hang. The modules, in the order of their work:

waits, testimony, standoff   deduce who waits for whom, and which ranks stand against which
suspects                     lists each side that may have left the common path
clues                        says what the logs and the source show of a suspect
table                        gives the points of every story for every place and clue
grounds                      says what singles a suspect out
weighing                     adds up, decides the cause and the ranks, and sets the confidence
"""

from .clues import Clue, Seen
from .grounds import Ground
from .standoff import Pattern, Standoff
from .table import Story
from .testimony import Witness
from .waits import Link
from .weighing import Hang, explain_hang, explain_silence

__all__ = [
    "Clue", "Ground", "Hang", "Link", "Pattern", "Seen", "Standoff", "Story", "Witness",
    "explain_hang", "explain_silence",
]  # fmt: skip
