"""What an expert reads off the ranks of a hung job. Every fact may be unknown, and then it says nothing.

This is the only code that reads a call's size, a stack's path, a bar or a clock for its meaning.
"""

from .cohorts import Cohort, Completeness, absent_cohorts, largest_cohort, waiting_cohorts
from .course import Course, Position, course_of
from .matching import Fork, Likeness, by_call, by_site, fork, is_nearly_right, likeness
from .output import Output, Words
from .places import AFTER_THE_LOOP, IN_A_STEP, Place, is_gradient_sized, ran_ahead, swallowed_a_timeout
from .quiet import Quiet, quiet_before

__all__ = [
    "AFTER_THE_LOOP", "IN_A_STEP", "Cohort", "Completeness", "Course", "Fork", "Likeness", "Output", "Place",
    "Position", "Quiet", "Words", "absent_cohorts", "by_call", "by_site", "course_of",
    "fork", "is_gradient_sized", "is_nearly_right",
    "largest_cohort", "likeness", "quiet_before", "ran_ahead", "swallowed_a_timeout", "waiting_cohorts",
]  # fmt: skip
