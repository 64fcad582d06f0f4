"""Turns timelines into a diagnosis. It knows nothing of layout. An attempt passes once through, in this order:

errors    deduces a rank's or a machine's own error, a kill, or how else the log ends
hangs     weighs every story of a hang with every suspect
ranking   chooses among their findings
wording   makes the sentences
verdict   puts a report's content together
"""

from .verdict import Cohort, CohortStack, Diagnosis, GroupPicture, Verdict, diagnose
from .wording import Advice, Evidence, Location

__all__ = [
    "Advice", "Cohort", "CohortStack", "Diagnosis", "Evidence", "GroupPicture", "Location", "Verdict", "diagnose",
]  # fmt: skip
