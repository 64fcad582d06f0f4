"""The verdict on each attempt, and the rest of the report on one."""

from typing import TYPE_CHECKING

from ...events import EventList
from ...events.text import shareable
from ...parsing import Digest
from ...reading import Skipped
from ...timeline import Attempt
from ..errors import Ending, Failure, How
from ..findings import Cause, Confidence, Finding
from ..hangs import Link, Pattern
from ..ranking import Ranking, rank_findings
from ..wording import Account, Advice, Alternative, Location, advise, alternative, tell
from ..wording.phrases import at_number, call_in_words, group_in_words, ranks_of, sentence
from .coverage import coverage_notes, is_recognised, measure
from .history import before, on_repeats, on_root_cause
from .jobs import by_job, choose, summarise
from .model import Before, Diagnosis, LeftOut, Placement, Verdict, Wait
from .pictures import MAX_GROUPS, cohort_stacks, group_pictures

if TYPE_CHECKING:
    from ...hazards import Program

_MAX_LINKS = 8
_MAX_STACKS = 4
_MAX_ALTERNATIVES = 3
_RANKS_DIFFER = (Pattern.APART, Pattern.STAGGERED, Pattern.CYCLE)


def diagnose(
    attempts: list[Attempt],
    digests: list[Digest],
    skipped: list[Skipped],
    wanted: int | None = None,
    program: "Program | None" = None,
) -> Diagnosis:
    understood = {job for job in {attempt.job for attempt in attempts} if is_recognised(job.digests)}
    rankings = [rank_findings(each, program) if each.job in understood else _unrecognised(each) for each in attempts]
    ranking = choose(rankings, wanted)
    attempt, lead, account = ranking.attempt, ranking.lead, _account(ranking, program)
    shown, coverage = _shown(ranking), measure(digests, skipped, attempt)
    groups, links, stacks = group_pictures(shown, lead), _links(ranking), cohort_stacks(shown, lead)
    left_out = LeftOut(
        groups=max(0, len(shown.groups) - MAX_GROUPS) if groups else 0,
        waits=len(links[_MAX_LINKS:]),
        stacks=len(stacks[_MAX_STACKS:]),
    )
    on_limits = [*coverage_notes(coverage, attempt, stalled=ranking.hang is not None), *_on_left_out(left_out)]
    return Diagnosis(
        verdict=_verdict(ranking, account),
        alternatives=_alternatives(ranking),
        placements=_placements(lead),
        waiting_ranks=_waiting_ranks(shown, lead),
        groups=groups,
        chain=_chain(links[:_MAX_LINKS]),
        stacks=stacks[:_MAX_STACKS],
        left_out=left_out,
        before=Before() if lead.cause is Cause.NO_FAILURE else before(shown),
        attempts=[_verdict(each, account if each is ranking else _account(each, program)) for each in rankings],
        jobs=list(map(summarise, by_job(rankings))),
        is_chosen=ranking is rankings[attempt.number],
        notes=_notes(account, ranking, rankings, on_limits),
        advice=_advice(ranking, account),
        coverage=coverage,
        recognised=bool(understood),
        attempt=attempt,
        code=account.code,
    )


def _unrecognised(attempt: Attempt) -> Ranking:
    return Ranking(attempt, [Ending(how=How.UNRECOGNISED, outcome="unknown", kind="unrecognised")])


def _account(ranking: Ranking, program: "Program | None") -> Account:
    return tell(ranking.attempt, ranking.lead, ranking.ending, program)


def _shown(ranking: Ranking) -> Attempt:
    """Of a mixture of runs, no rank is drawn."""
    attempt = ranking.attempt
    return attempt if ranking.is_of_one_run else Attempt(attempt.number, attempt.job, EventList())


def _verdict(ranking: Ranking, account: Account) -> Verdict:
    lead, location = ranking.lead, account.location
    bad_hosts = list(map(shareable, lead.bad_hosts))
    return Verdict(
        outcome=lead.outcome,
        cause=lead.cause.value,
        confidence=lead.confidence.name.lower(),
        summary=sentence(shareable(account.summary)),
        scope=_scope(ranking),
        culprit_ranks=ranks_of(lead.culprits),
        suspect_ranks=ranks_of(lead.suspects),
        culprit_hosts=sorted({*(shareable(process.host) for process in lead.culprits if process.host), *bad_hosts}),
        action=lead.action,
        exclude_hosts=bad_hosts,
        location=location and Location(shareable(location.file), location.line),
        evidence=list(dict.fromkeys(account.evidence)),
    )


def _scope(ranking: Ranking) -> str:
    differ = ranks_of(ranking.lead.culprits) or (ranking.hang and ranking.hang.standoff.pattern in _RANKS_DIFFER)
    return "all_ranks" if ranking.lead.all_ranks else "some_ranks" if differ else "unknown"


def _alternatives(ranking: Ranking) -> list[Alternative]:
    others = [each for each in ranking.findings[1:] if _is_a_rival(each, ranking.lead)]
    return [alternative(ranking.attempt, each) for each in others[:_MAX_ALTERNATIVES]]


def _is_a_rival(finding: Finding, lead: Finding) -> bool:
    """What came after a sure error, or after a timeout, is its effect."""
    if isinstance(finding, Failure):
        return not (isinstance(lead, Failure) and lead.confidence is Confidence.HIGH)
    is_an_effect = isinstance(finding, Ending) and finding.follows_a_timeout
    return not is_an_effect and finding.cause not in (Cause.UNDETERMINED, Cause.NO_FAILURE)


def _placements(lead: Finding) -> list[Placement]:
    named = {process.rank: process for process in lead.culprits or lead.suspects if process.rank is not None}
    return [Placement(rank, p.host and shareable(p.host), p.pid, p.gpu) for rank, p in sorted(named.items())]


def _waiting_ranks(attempt: Attempt, lead: Finding) -> list[int]:
    return sorted({rank for rank, process in attempt.ranks.items() if process.waits} - {*ranks_of(lead.culprits)})


def _links(ranking: Ranking) -> list[Link]:
    """Within one group, its picture says the same."""
    links = ranking.hang.chain if ranking.hang else []
    return links if len({link.group for link in links}) > 1 else []


def _chain(links: list[Link]) -> list[Wait]:
    return [
        Wait(
            ranks_of(link.waiters),
            link.group.name,
            ranks_of(link.awaited),
            shareable(f"{group_in_words(link.group)}: {call_in_words(link.call)}{at_number(link.call)}"),
        )
        for link in links
    ]


def _on_left_out(left_out: LeftOut) -> list[str]:
    cuts = [(left_out.groups, MAX_GROUPS, "stalled groups"), (left_out.waits, _MAX_LINKS, "waits in the chain")]
    shown = [f"{limit} of the {limit + more:,} {things}" for more, limit, things in cuts if more]
    return [f"only {' and '.join(shown)} are shown"] if shown else []


def _notes(account: Account, ranking: Ranking, rankings: list[Ranking], on_limits: list[str]) -> list[str]:
    of_the_job = [each for each in rankings if each.attempt.job is ranking.attempt.job]
    return list(map(shareable, [*account.notes, *on_root_cause(ranking), *on_repeats(of_the_job, ranking), *on_limits]))


def _advice(ranking: Ranking, account: Account) -> list[Advice]:
    return [Advice(shareable(each.text), each.code) for each in advise(ranking.attempt, ranking.findings, account)]
