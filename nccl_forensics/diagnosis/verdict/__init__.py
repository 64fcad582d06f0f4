"""Putting a report's content together: the verdict on each attempt, and the pictures and notes of one."""

from .assembly import diagnose
from .model import Diagnosis, Placement, Verdict, Wait
from .pictures import Cohort, CohortStack, GroupPicture

__all__ = ["Cohort", "CohortStack", "Diagnosis", "GroupPicture", "Placement", "Verdict", "Wait", "diagnose"]
