"""Telling runs apart: the jobs in a folder, and the attempts of a job."""

from .attempts import split_attempts, stale_dumps
from .jobs import Job, split_jobs
from .mixtures import Twins, find_twins
from .restarts import Segment

__all__ = ["Job", "Segment", "Twins", "find_twins", "split_attempts", "split_jobs", "stale_dumps"]
