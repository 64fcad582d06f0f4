"""The verdict, and the rest of what a report says."""

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..events import EventList, Progress, from_clock
from ..events.text import shareable
from ..parsing import Digest
from ..reading import Skipped
from ..timeline import Attempt, Process
from .advice import Advice, advise
from .coverage import Coverage, coverage_notes, is_recognised, measure
from .explain import meaning
from .findings import HEDGE, LOW, POSSIBLE, Evidence, Finding, GuiltyCode, Location, cite, precedes
from .jobs import JobSummary, by_job, choose, summarise
from .pictures import CohortStack, GroupPicture, cohort_stacks, group_pictures
from .ranking import Ranking, rank_findings
from .waits import group_in_words
from .wording import at_number, call_in_words, ranks_of, sentence, verb, who

if TYPE_CHECKING:
    from ..hazards import Program

_MAX_LISTED = 8
_HEDGES = {"high": "", "medium": " probably", "low": " perhaps"}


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
class Alternative:
    cause: str
    meaning: str
    against: list[str]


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
class Diagnosis:
    verdict: Verdict
    alternatives: list[Alternative]
    placements: list[Placement]
    waiting_ranks: list[int]
    groups: list[GroupPicture]
    chain: list[Wait]
    stacks: list[CohortStack]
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


def diagnose(
    attempts: list[Attempt],
    digests: list[Digest],
    skipped: list[Skipped],
    wanted: int | None = None,
    program: "Program | None" = None,
) -> Diagnosis:
    understood = {job for job in {attempt.job for attempt in attempts} if is_recognised(job.digests)}
    rankings = [
        rank_findings(attempt, program) if attempt.job in understood else _nothing_recognised(attempt)
        for attempt in attempts
    ]
    ranking, jobs = choose(rankings, wanted), by_job(rankings)
    attempt, (finding, *others), stall = ranking.attempt, ranking.findings, ranking.stall
    shown = attempt if ranking.is_of_one_run else Attempt(attempt.number, attempt.job, EventList())
    verdicts = [_verdict(each) for each in rankings]
    coverage = measure(digests, skipped, attempt)
    notes = [
        *(stall.notes if stall else []),
        *ranking.notes,
        *_on_root_cause(attempt, finding),
        *_on_repeats([each for each in rankings if each.attempt.job is attempt.job], ranking),
    ]
    return Diagnosis(
        verdicts[attempt.number] if ranking is rankings[attempt.number] else _verdict(ranking),
        [
            Alternative(other.cause, meaning(other.cause), other.against)
            for other in others
            if other.cause != "undetermined" and other.weight >= (POSSIBLE if finding.weight < 3 else LOW)
        ][:3],
        [
            Placement(process.rank, process.host and shareable(process.host), process.pid, process.gpu)
            for process in sorted(finding.culprits or finding.suspects, key=lambda process: process.rank or 0)
            if process.rank is not None
        ],
        sorted({rank for rank, process in shown.ranks.items() if process.waits} - {*ranks_of(finding.culprits)}),
        group_pictures(shown, finding, stall),
        _chain(ranking),
        cohort_stacks(shown, finding),
        _before(shown) if finding.cause != "no_failure" else Before(),
        verdicts,
        [summarise(job) for job in jobs],
        ranking is rankings[attempt.number],
        [shareable(note) for note in [*notes, *coverage_notes(coverage, attempt, stalled=stall is not None)]],
        [Advice(shareable(each.text), each.code) for each in advise(attempt, finding, stall)]
        if attempt.job in understood
        else [_UNRECOGNISED],
        coverage,
        bool(understood),
        attempt,
        finding.code,
    )


_UNRECOGNISED = Advice("Give the job's own output, standard error included, as UTF-8 text.")


def _nothing_recognised(attempt: Attempt) -> Ranking:
    summary = "nothing in this input looks like the output of a PyTorch job"
    return Ranking(attempt, [Finding("undetermined", LOW, summary, action="collect_more", outcome="unknown")], None)


def _verdict(ranking: Ranking) -> Verdict:
    finding = ranking.findings[0]
    culprits, suspects = ranks_of(finding.culprits), ranks_of(finding.suspects)
    differs = bool(culprits) or (
        ranking.stall is not None and ranking.stall.pattern in ("elsewhere", "behind", "cycle")
    )
    location = finding.location
    return Verdict(
        finding.outcome,
        finding.cause,
        ranking.confidence,
        sentence(shareable(finding.summary.replace(HEDGE, _HEDGES[ranking.confidence], 1))),
        "all_ranks" if finding.all_ranks else "some_ranks" if differs else "unknown",
        culprits,
        suspects,
        sorted({shareable(p.host) for p in finding.culprits if p.host} | {*map(shareable, finding.bad_hosts)}),
        finding.action,
        [shareable(host) for host in finding.bad_hosts],
        location and Location(shareable(location.file), location.line),
        list(dict.fromkeys(finding.evidence)),
    )


def _on_root_cause(attempt: Attempt, finding: Finding) -> list[str]:
    named = [attempt.ranks.get(exit.rank) for exit in attempt.exits if exit.root_cause and exit.rank is not None]
    culprits = set(finding.culprits)
    victims: list[Process] = [p for p in named if p and p.waits and p not in culprits]
    if not victims or not finding.culprits:
        return []
    return [
        f'torchrun\'s "Root Cause" names {who(victims)}, '
        f"which only waited and {verb(victims, 'was', 'were')} the first to give up"
    ]


def _on_repeats(rankings: list[Ranking], chosen: Ranking) -> list[str]:
    finding = chosen.findings[0]
    failed = [ranking for ranking in rankings if ranking.findings[0].outcome == "failed"]
    notes = []
    step = _before(chosen.attempt).last_step
    same = [r for r in failed if r.findings[0].cause == finding.cause and _before(r.attempt).last_step == step]
    if len(same) > 1 and step and finding.cause not in ("external_kill", "undetermined") and not finding.bad_hosts:
        notes.append(f"{len(same)} attempts failed in this way at {step}, so stop retrying: a restart will not help")
    if (last := rankings[-1]) is not chosen and last.findings[0].outcome == "completed":
        notes.append(f"the job recovered: attempt {last.attempt.number} ran to its end")
    hosts = Counter(host for ranking in failed for host in ranking.findings[0].bad_hosts)
    notes += [f"{host} failed in {count} attempts, so drain it" for host, count in hosts.items() if count > 1]
    return notes


def _chain(ranking: Ranking) -> list[Wait]:
    links = ranking.stall.chain if ranking.stall else []
    if len({link.group for link in links}) < 2:
        return []
    return [
        Wait(
            ranks_of(link.waiters),
            link.group.name,
            ranks_of(link.awaited),
            shareable(f"{group_in_words(link.group)}: {call_in_words(link.call)}{at_number(link.call)}"),
        )
        for link in links[:_MAX_LISTED]
    ]


def _before(attempt: Attempt) -> Before:
    began = min(
        (wait.began for p in attempt.ranks.values() for wait in p.waits if wait.began is not None), default=None
    )
    counted = [line for line in attempt.progress if line.step is not None or line.epoch is not None]
    caught = {id(stack) for process in attempt.processes for stack in process.caught}
    failure = next((event for event in attempt.events if event.is_failure and id(event) not in caught), None)
    training = [
        line for line in counted if line.activity in (None, "scored") and not (failure and precedes(failure, line))
    ]
    saved = [line for line in attempt.progress if line.activity == "saved"]
    checkpoint = saved[-1] if saved else attempt.notices.get("checkpoint")
    return Before(
        None if began is None else f"{from_clock(began):%d %b %H:%M:%S}",
        _step_in_words(training[-1]) if training else None,
        cite(checkpoint, "the last mention of a checkpoint") if checkpoint else None,
    )


def _step_in_words(line: Progress) -> str:
    epoch = [f"epoch {line.epoch}"] * (line.epoch is not None)
    step = [f"step {line.step}" + (f" of {line.total}" if line.total else "")] * (line.step is not None)
    return ", ".join(epoch + step)
