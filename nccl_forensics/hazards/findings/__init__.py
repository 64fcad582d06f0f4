"""Whether the collectives on two ways through the code make a hazard, how sure that is, and what to say."""

from .branches import (
    Guard,
    Leaving,
    at_jump,
    at_the_decorated,
    in_branch,
    without_a_loss,
    without_echoes,
    without_pairs,
    without_the_used,
)
from .handlers import Caught, in_handler
from .loops import in_a_trainers_loop, in_loop, under_join

__all__ = [
    "Caught", "Guard", "Leaving", "at_jump", "at_the_decorated", "in_a_trainers_loop", "in_branch", "in_handler",
    "in_loop", "under_join", "without_a_loss", "without_echoes", "without_pairs", "without_the_used",
]  # fmt: skip
