"""What no single job's log shows: failures that repeat, and hosts that keep failing."""

import os
from collections import Counter, defaultdict
from dataclasses import dataclass

from ...events.text import shareable
from ...timeline import Attempt
from ..wording.phrases import sentence
from .jobs import JobSummary
from .model import Diagnosis, Verdict

_NOT_OF_THE_CODE = {"gpu_hardware", "network_fault", "node_failure", "process_crash", "undetermined"}


@dataclass(frozen=True)
class Part:
    """Which job this is, where one path holds several."""

    name: str
    attempt: int
    files: list[str]


@dataclass(frozen=True)
class Job:
    job: str
    verdict: Verdict
    hosts: frozenset[str] = frozenset()
    blamed_hosts: frozenset[str] = frozenset()
    """In any attempt, for a fault that is not of the code."""
    excluded_hosts: frozenset[str] = frozenset()
    where: str | None = None
    """What makes two failures of one cause the same: the exception and the line."""
    error: str | None = None
    part: Part | None = None

    @property
    def name(self) -> str:
        return self.part.name if self.part else self.job


@dataclass(frozen=True)
class Failure:
    cause: str
    where: str | None
    jobs: list[str]


@dataclass(frozen=True)
class Host:
    host: str
    blamed: int
    with_hardware_evidence: int
    took_part: int


def describe(path: str, diagnosis: Diagnosis) -> list[Job]:
    return [_describe(path, diagnosis, job) for job in diagnosis.jobs]


def _describe(path: str, diagnosis: Diagnosis, job: JobSummary) -> Job:
    attempt, verdicts = job.reported, [diagnosis.attempts[number] for number in job.attempts]
    verdict = diagnosis.attempts[attempt.number]
    excluded = frozenset(host for each in verdicts for host in each.exclude_hosts)
    blamed = excluded.union(*(each.culprit_hosts for each in filter(_may_be_the_hosts_fault, verdicts)))
    hosts = blamed.union(shareable(process.host) for process in attempt.processes if process.host)
    part = Part(job.name, attempt.number, job.files) if len(diagnosis.jobs) > 1 else None
    return Job(path, verdict, hosts, blamed, excluded, _where(attempt, verdict), part=part)


def _where(attempt: Attempt, verdict: Verdict) -> str | None:
    raised = (process.error.exception for process in attempt.processes if process.error)
    exception = next(filter(None, raised), None) if verdict.cause.endswith("_exception") else None
    line = f"{os.path.basename(verdict.location.file)}:{verdict.location.line}" if verdict.location else None
    return shareable(" at ".join(filter(None, (exception, line)))) or None


def _may_be_the_hosts_fault(verdict: Verdict) -> bool:
    if verdict.cause == "slow_rank":
        # Rank 0 has work of its own, wherever it runs.
        return verdict.action == "collect_more" and 0 not in verdict.culprit_ranks
    return verdict.cause in _NOT_OF_THE_CODE


def unreadable(path: str, reason: str) -> Job:
    reason = shareable(reason)
    summary = sentence(f"this job could not be read: {reason}")
    verdict = Verdict("unknown", "undetermined", "low", summary, "unknown", [], [], [], "collect_more", [], None, [])
    return Job(path, verdict, error=reason)


@dataclass(frozen=True)
class Fleet:
    jobs: list[Job]

    def failures(self) -> list[Failure]:
        """Jobs that failed alike, commonest first."""
        alike: dict[tuple[str, str | None], list[str]] = defaultdict(list)
        for job in self.jobs:
            if job.verdict.outcome == "failed":
                alike[job.verdict.cause, job.where].append(job.name)
        return sorted((Failure(*key, jobs) for key, jobs in alike.items()), key=lambda failure: -len(failure.jobs))

    def hosts(self) -> list[Host]:
        """The blamed hosts, worst first. A busy host is blamed more often by chance, so its share counts too."""
        took_part = Counter(host for job in self.jobs for host in job.hosts)
        proven = Counter(host for job in self.jobs for host in job.excluded_hosts)
        blamed = Counter(host for job in self.jobs for host in job.blamed_hosts)
        hosts = [Host(host, count, proven[host], took_part[host]) for host, count in blamed.items()]
        return sorted(hosts, key=lambda h: (-h.with_hardware_evidence, -(h.blamed**2) / h.took_part, h.host))
