"""Sorting files into jobs. Files stay together unless something shows that they are of different jobs."""

import bisect
import functools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ...parsing import Digest
from .clocks import DAY, elapsed
from .restarts import Segment, split_file
from .signs import Signs, signs_of
from .telling import are_apart, closeness, compare_age, shared_folder

_SIBLINGS = re.compile(
    r"/(?:output|status)_[^/]+_\d+\.log$|(?:^|/)attempt_\d{1,6}/.*|\.(?:std)?(?:out|err)$|(?<=\.)[oe](?=\d+$)"
)
"""What differs between the files of one torchrun or one recording, or between a job's standard output and error."""
_NEIGHBOURS = 4


@dataclass(eq=False)
class Job:
    files: list[list[Segment]]
    """Each file's attempts."""
    may_be_newest: bool = False
    folder: str | None = None
    """If it holds this job's files, and no other's."""

    @property
    def names(self) -> list[str]:
        return [digest.file for digest in self.digests]

    @property
    def digests(self) -> list[Digest]:
        return [segments[0].digest for segments in self.files]


def split_jobs(digests: list[Digest]) -> list[Job]:
    """Oldest first, and never empty."""
    files = [split_file(digest) for digest in digests if not digest.skipped]
    if len(files) == 1 and len(files[0]) == 1:
        return [Job(files, may_be_newest=True)]
    order = {id(segments[0].digest): index for index, segments in enumerate(files)}
    jobs = sorted(_sort_out(_tied(files)), key=functools.cmp_to_key(compare_age))
    if len(jobs) < 2:
        return [Job(files, may_be_newest=True)]
    found = [
        Job(sorted(job.files, key=lambda segments: order[id(segments[0].digest)]), compare_age(jobs[-1], job) <= 0)
        for job in jobs
    ]
    _mark_own_folders(found)
    return found


def _mark_own_folders(jobs: list[Job]) -> None:
    folders = [shared_folder(job.names) for job in jobs]
    names = sorted(name for job in jobs for name in job.names)
    for job, folder in zip(jobs, folders, strict=True):
        within = bisect.bisect(names, folder + "\U0010ffff") - bisect.bisect(names, folder)
        job.folder = folder if within == len(job.files) else None


def _tied(files: list[list[Segment]]) -> list[Signs]:
    tied: dict[tuple[str, int], Signs] = {}
    for segments in files:
        for age, part in enumerate(reversed(list(_jobs_of_a_file(segments)))):
            signs = signs_of(part)
            if (known := tied.setdefault((_SIBLINGS.sub("", signs.name), age), signs)) is not signs:
                known.add(signs)
    return list(tied.values())


def _jobs_of_a_file(segments: list[Segment]) -> Iterator[list[Segment]]:
    """A file that each job appends to. A restart follows its failure at once."""
    start = 0
    for index in range(1, len(segments)):
        ended, clocks = segments[index - 1].clock, (event.origin.clock for event in segments[index].events)
        began = next(filter(None, clocks), None)
        if ended and began and elapsed(ended, began) > DAY:
            yield segments[start:index]
            start = index
    yield segments[start:]


def _sort_out(files: list[Signs]) -> list[Signs]:
    """Logs of whole runs found the jobs, and whatever only accompanies a run then joins one."""
    files = sorted(files, key=_turn)
    jobs = _Jobs()
    founders = [file for file in files if jobs.place(file, first_fit=True)]
    if len(founders) > 1:
        # A file that came before its own job's founder has joined an earlier job, for want of a better.
        jobs = _Jobs()
        for file in founders:
            jobs.found(file)
        for file in sorted(set(files) - set(founders), key={file: at for at, file in enumerate(files)}.__getitem__):
            jobs.place(file, first_fit=False)
    return jobs.all


def _turn(file: Signs) -> tuple[bool, bool, bool, int]:
    return not file.is_a_run, file.is_dump, file.first is None, (file.first or 0) * (-1 if file.is_dump else 1)


class _Jobs:
    def __init__(self) -> None:
        self.all: list[Signs] = []
        self._indexes: tuple[list[tuple[Any, int]], ...] = ([], [], [])

    def place(self, file: Signs, first_fit: bool) -> bool:
        """Returns whether the file founded a job."""
        fitting = [job for job in self._near(file) if not are_apart(job, file)]
        if len(fitting) > 1 and not first_fit:
            fitting = _closest(file, fitting)
        if fitting:
            fitting[-1].add(file)
        elif _shows_a_job(file):
            self.found(file)
            return True
        return False

    def found(self, file: Signs) -> None:
        for index, key in zip(self._indexes, _keys(file), strict=True):
            bisect.insort(index, (key, len(self.all)))
        self.all.append(file.copy())

    def _near(self, file: Signs) -> list[Signs]:
        """A file is held only against its neighbours by id, time and name, so thousands of runs stay cheap."""
        if len(self.all) <= 4 * _NEIGHBOURS:
            return self.all
        numbers: set[int] = set()
        for index, key in zip(self._indexes, _keys(file), strict=True):
            at = bisect.bisect(index, (key, len(self.all)))
            numbers.update(number for _, number in index[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS])
        return [self.all[number] for number in sorted(numbers)]


def _shows_a_job(file: Signs) -> bool:
    return file.is_a_run or file.began is not None or bool(file.marks or (file.job_id and file.has_text))


def _keys(file: Signs) -> tuple[Any, ...]:
    return file.job_id or 0, ((file.first or 0) + (file.last or 0)) // 2, os.path.split(file.name)


def _closest(file: Signs, jobs: list[Signs]) -> list[Signs]:
    """None, for a failure that fits several jobs equally: it would blame a rank in the wrong one."""
    scores = [closeness(file, job) for job in jobs]
    best = [job for job, score in zip(jobs, scores, strict=True) if score == max(scores)]
    return [] if len(best) > 1 and file.failed else sorted(best, key=functools.cmp_to_key(compare_age))
