"""The short texts that every layout shares."""

import itertools
from collections import Counter
from dataclasses import replace

from ..diagnosis import Cohort, Diagnosis, Evidence, Verdict
from ..diagnosis.verdict import Placement, Wait
from ..diagnosis.verdict.jobs import JobSummary
from ..diagnosis.wording.phrases import rank_list, ranks_in_words, shortened
from ..events.text import shareable

_RUNS_LISTED = 4
MARKS = {"#": "done", "X": "stuck", ".": "queued", "-": "never called", "?": "unknown", "~": "calls left out"}
STATES = {
    "silent": "printed no timeout",
    "unseen": "no report here",
    "unseen until stopped": "stopped by the launcher",
    "busy": "outside collectives",
    "exited": "exited cleanly",
    "raised": "raised an exception",
    "crashed": "crashed",
    "waiting elsewhere": "in another group",
    "waiting": "a collective",
}


def headline_facts(diagnosis: Diagnosis) -> list[tuple[str, str]]:
    verdict, before = diagnosis.verdict, diagnosis.before
    facts = [("cause", f"{verdict.cause} ({verdict.confidence} confidence)")]
    if diagnosis.placements:
        label = "culprit" if verdict.culprit_ranks else "suspect"
        facts.append((label, _placements(diagnosis.placements) + " (not proven)" * (label == "suspect")))
    elif verdict.outcome == "failed" and verdict.scope != "all_ranks":
        facts.append(("culprit", "the logs single out no rank"))
    if verdict.location:
        facts.append(("code", f"{verdict.location.file}:{verdict.location.line}"))
    if before.stall_began:
        facts.append(("stalled", before.stall_began))
    if before.last_step:
        facts.append(("last step", before.last_step))
    if saved := before.last_checkpoint:
        facts.append(("last save", f"{trimmed(saved, 60)} (line {saved.line})"))
    return facts


def _placements(placements: list[Placement]) -> str:
    if len(placements) == 1:
        rank, host, pid, gpu = (getattr(placements[0], name) for name in ("rank", "host", "pid", "gpu"))
        parts = [f"rank {rank}", host, None if gpu is None else f"GPU {gpu}", pid and f"pid {pid}"]
        return ", ".join(part for part in parts if part)
    hosts = {each.host for each in placements}
    on_one = f", all on {placements[0].host}" if len(hosts) == 1 and placements[0].host else ""
    return f"ranks {rank_list(each.rank for each in placements)}{on_one}"


def cohort_ranks(cohort: Cohort) -> str:
    if not cohort.ranks:
        return f"{cohort.unnamed} unnamed" if cohort.unnamed > 1 else "unnamed"
    text = rank_list(cohort.ranks)
    return text if len(text) <= 14 and len(cohort.ranks) < 100 else f"{len(cohort.ranks):,} ranks"


def cohort_call(cohort: Cohort) -> str:
    if cohort.seq_num is None:
        return (cohort.call or STATES[cohort.state]) if cohort.state == "waiting" else STATES[cohort.state]
    return f"{cohort.seq_num} {cohort.op or '?'}" + (f" [{cohort.numel:,}]" if cohort.numel else "")


def headline(diagnosis: Diagnosis) -> str:
    """The verdict's sentence, after the files that it is about if there are several jobs."""
    summary, jobs = diagnosis.verdict.summary, diagnosis.jobs
    if len(jobs) < 2 or not diagnosis.is_chosen:
        return summary
    job = next(job for job in jobs if diagnosis.attempt.number in job.attempts)
    is_newest = job is jobs[-1] and not jobs[-2].reported.job.may_be_newest
    return f"{job.name}, {'the newest' if is_newest else 'one'} of {len(jobs):,} jobs: {summary}"


def attempt_lines(diagnosis: Diagnosis) -> list[str]:
    """The latest runs and the one reported, after one line for all the rest."""
    verdicts, own = diagnosis.attempts, diagnosis.attempt.number
    if len(verdicts) < 2:
        return []
    listed = range(len(verdicts))
    listed = listed if len(listed) <= _RUNS_LISTED + 1 else listed[-_RUNS_LISTED:]
    names = {number: job for job in diagnosis.jobs for number in job.attempts} if len(diagnosis.jobs) > 1 else {}
    lines = [
        f"attempt {number}: {_attempt(verdicts[number], names.get(number))}"
        + " (this report)" * (number == own and diagnosis.is_chosen)
        for number in sorted({*listed, own})
    ]
    return [_earlier_runs(verdicts[: listed.start]), *lines] if listed.start else lines


def _earlier_runs(verdicts: list[Verdict]) -> str:
    commonest = Counter(verdict.cause for verdict in verdicts).most_common(3)
    others = len(verdicts) - sum(count for _, count in commonest)
    counts = [f"{count:,} {cause}" for cause, count in commonest] + [f"{others:,} other"] * (others > 0)
    return f"attempts 0-{len(verdicts) - 1}: {', '.join(counts)}; --attempt N reports one, and triage lists each job"


def _attempt(verdict: Verdict, job: JobSummary | None) -> str:
    ranks = [ranks_in_words(verdict.culprit_ranks)] if verdict.culprit_ranks else []
    where = [f"see {where_is(verdict.evidence[0])}"] if verdict.evidence else [f"in {job.name}"] if job else []
    return ", ".join([verdict.cause, *ranks, *verdict.culprit_hosts[:3], *where])


def where_is(evidence: Evidence) -> str:
    return shareable(evidence.file) + ("" if evidence.line is None else f":{evidence.line}")


def trimmed(evidence: Evidence, width: int) -> str:
    """The quote, cut down around its telling part."""
    text = evidence.text
    if len(text) <= width:
        return text
    last_start = len(text) - width + 3
    start = max(0, min(evidence.focus, last_start))
    start = text.rfind(" ", max(0, start - 24), start + 1) + 1 or start
    if last_start <= evidence.focus:  # the end fits, and often holds the number that matters
        start = text.find(" ", last_start - 1, evidence.focus) + 1 or last_start
    return shortened("..." * (start > 0) + text[start:], width)


def dedented(lines: list[tuple[int, str]]) -> list[tuple[int, str]]:
    margin = min((len(text) - len(text.lstrip()) for _, text in lines if text.strip()), default=0)
    return [(number, text[margin:]) for number, text in lines]


def columns_of(cohorts: list[Cohort]) -> list[int | None]:
    """The SeqNums worth a column, with None for a gap."""
    stuck = sorted({cohort.seq_num for cohort in cohorts if cohort.seq_num is not None})
    last = max([stuck[-1], *(cohort.enqueued or 0 for cohort in cohorts)])
    near = range(max(1, stuck[0] - 2), min(last, stuck[0] + 3) + 1)
    columns: list[int | None] = []
    for before, number in itertools.pairwise([near.start - 1, *sorted({*near, *stuck[:4], stuck[0], last})]):
        columns += [None] * (number - before > 1) + [number]
    return columns


def mark(cohort: Cohort, number: int | None) -> str:
    """What these ranks did with one SeqNum, as a key of MARKS."""
    if number is None:
        return "~"
    if number == cohort.seq_num:
        return "X"
    if number <= (cohort.completed or 0) or number < (cohort.seq_num or 0):
        return "#"
    return "?" if cohort.enqueued is None else "." if number <= cohort.enqueued else "-"


def wait_in_words(wait: Wait) -> str:
    waits = "waits" if len(wait.waiting_ranks) == 1 else "wait"
    return f"{ranks_in_words(wait.waiting_ranks)} {waits} for {ranks_in_words(wait.awaited_ranks)} in {wait.where}"


def beside_the_code(diagnosis: Diagnosis) -> list[Evidence]:
    """Each quote once, less the line that the report shows as the code."""
    code = diagnosis.code
    shown = code and (code.file, code.guilty_line, code.note)
    quotes: dict[object, Evidence] = {}
    for each in diagnosis.verdict.evidence:
        if (each.file, each.line, each.note) != shown:
            first = quotes.get(key := (each.file, each.line, each.text, each.focus))
            quotes[key] = replace(first, note=f"{first.note}; {each.note}") if first else each
    return [*quotes.values()]
