"""Which of several jobs and attempts is reported."""

import itertools
from dataclasses import dataclass

from ...events.text import shareable
from ...reading import InputError
from ...timeline import Attempt
from ..errors import Ending, How
from ..ranking import Ranking

_CANDIDATES_CITED = 3


@dataclass(frozen=True)
class JobSummary:
    files: list[str]
    attempts: list[int]
    reported: Attempt
    """Its last attempt that failed, or else its last."""

    @property
    def name(self) -> str:
        """Its file, or its folder if it has several files there."""
        first, *others = self.files or [""]
        return shareable((self.reported.job.folder or f"{first} and {len(others):,} more") if others else first)


def by_job(rankings: list[Ranking]) -> list[list[Ranking]]:
    return [list(each) for _, each in itertools.groupby(rankings, key=lambda ranking: ranking.attempt.job)]


def last_failed(job: list[Ranking]) -> Ranking:
    return next((ranking for ranking in reversed(job) if _failed(ranking)), job[-1])


def summarise(job: list[Ranking]) -> JobSummary:
    return JobSummary(job[0].attempt.job.names, [each.attempt.number for each in job], last_failed(job).attempt)


def choose(rankings: list[Ranking], wanted: int | None) -> Ranking:
    """The newest job's last attempt that failed, unless another is wanted."""
    if wanted is not None:
        if not 0 <= wanted < len(rankings):
            raise InputError(f"there is no attempt {wanted}: the logs hold {len(rankings)}, counted from 0")
        return rankings[wanted]
    candidates = [last_failed(job) for job in by_job(rankings) if job[0].attempt.job.may_be_newest]
    return _undecided(candidates) if len(candidates) > 1 and any(map(_failed, candidates)) else candidates[-1]


def _failed(ranking: Ranking) -> bool:
    return ranking.lead.outcome == "failed"


def _undecided(candidates: list[Ranking]) -> Ranking:
    failed = [ranking for ranking in candidates if _failed(ranking)]
    rivals = tuple((ranking.attempt, ranking.lead) for ranking in failed[-_CANDIDATES_CITED:])
    ending = Ending(how=How.SEVERAL_JOBS, kind="several_jobs", rivals=rivals)
    ending.outcome = "failed" if len(failed) == len(candidates) else "unknown"
    return Ranking(failed[-1].attempt, [ending])
