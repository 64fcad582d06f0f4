"""What a report says. Renderers lay this out and decide nothing."""

from dataclasses import dataclass

from ...timeline import Attempt
from ..wording import Advice, Alternative, Evidence, GuiltyCode, Location
from .coverage import Coverage
from .jobs import JobSummary
from .pictures import CohortStack, GroupPicture


@dataclass(frozen=True)
class Verdict:
    """docs/reference.md defines each field."""

    outcome: str
    cause: str
    confidence: str
    summary: str
    scope: str
    culprit_ranks: list[int]
    suspect_ranks: list[int]
    culprit_hosts: list[str]
    action: str
    exclude_hosts: list[str]
    location: Location | None
    evidence: list[Evidence]


@dataclass(frozen=True)
class Placement:
    rank: int
    host: str | None
    pid: int | None
    gpu: int | None


@dataclass(frozen=True)
class Wait:
    """One step of the chain of waits."""

    waiting_ranks: list[int]
    group: str
    awaited_ranks: list[int]
    where: str
    """The group and the call, in words."""


@dataclass(frozen=True)
class Before:
    """The job just before it stalled. Times are as the log prints them, in the host's zone."""

    stall_began: str | None = None
    last_step: str | None = None
    last_checkpoint: Evidence | None = None


@dataclass(frozen=True)
class LeftOut:
    """How many did not fit into a diagnosis."""

    groups: int
    waits: int
    stacks: int


@dataclass(frozen=True)
class Diagnosis:
    verdict: Verdict
    alternatives: list[Alternative]
    placements: list[Placement]
    waiting_ranks: list[int]
    groups: list[GroupPicture]
    chain: list[Wait]
    stacks: list[CohortStack]
    left_out: LeftOut
    before: Before
    attempts: list[Verdict]
    jobs: list[JobSummary]
    is_chosen: bool
    """False if the logs hold several jobs, and do not show which is the newest."""
    notes: list[str]
    advice: list[Advice]
    coverage: Coverage
    recognised: bool
    attempt: Attempt
    code: GuiltyCode | None
