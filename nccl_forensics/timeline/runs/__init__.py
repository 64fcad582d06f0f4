"""Telling runs apart: the jobs in a folder, and the attempts of a job."""

from .attempts import split_attempts, stale_dumps
from .jobs import Job, split_jobs
from .mixtures import Twins, find_twins
from .restarts import Segment, is_finish

__all__ = ["Job", "Segment", "Twins", "find_twins", "is_finish", "split_attempts", "split_jobs", "stale_dumps"]
