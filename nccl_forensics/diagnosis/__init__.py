"""Turns timelines into ranked findings with evidence. It knows nothing of layout."""

from .advice import Advice
from .findings import Evidence, Location
from .pictures import Cohort, CohortStack, GroupPicture
from .verdict import Diagnosis, Verdict, diagnose

__all__ = [
    "Advice",
    "Cohort",
    "CohortStack",
    "Diagnosis",
    "Evidence",
    "GroupPicture",
    "Location",
    "Verdict",
    "diagnose",
]
