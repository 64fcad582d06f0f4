"""Deductions from what went wrong in plain sight: a rank's or a machine's own error, a kill, or the end of the log."""

from .endings import Ending, How, mixture, other_ending
from .failures import Failure, own_failures
from .kills import outside_kill

__all__ = ["Ending", "Failure", "How", "mixture", "other_ending", "outside_kill", "own_failures"]
