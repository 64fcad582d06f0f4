"""Which of the ranks' and machines' own errors is primary, and whom it blames."""

import functools
from collections import Counter, defaultdict

from ..events import Event, Exit, Fault, OutOfStep, Stack, StuckWork
from ..timeline import Attempt, Process, State, fatal_signal, short_host, site_of
from .faults import LAST_RESORT, LINK, MACHINE, Meaning, meaning_of
from .findings import HIGH, LOW, MEDIUM, POSSIBLE, Evidence, Finding, Location, cite, locate, precedes
from .troubles import Trouble, find_troubles
from .wording import ranks_in_words, who

_SAME_ON_EVERY_RANK = ("ModuleNotFoundError", "ImportError", "SyntaxError", "IndentationError")
_NOT_IN_THE_CODE = ("gpu_hardware", "transport_setup", "network_fault", "rendezvous_failure")


def own_failures(attempt: Attempt) -> list[Finding]:
    """One finding to a cause. Only the primary one has its full weight."""
    timeout = next((event for event in attempt.events if isinstance(event, StuckWork) and event.timed_out), None)
    troubles = find_troubles(attempt, timeout)
    by_cause: dict[str, list[Trouble]] = defaultdict(list)
    for trouble in troubles:
        by_cause[trouble.meaning.cause].append(trouble)
    ordered = sorted(by_cause.values(), key=functools.cmp_to_key(_compare))
    findings = [_finding(attempt, each, troubles, timeout) for each in ordered]
    for later in findings[1:]:
        later.weight = POSSIBLE
        later.against.append("it probably follows from the earlier error")
    return findings


def _tier(troubles: list[Trouble]) -> int:
    # A signal says less than any message of the process that it ended.
    return min(2 * each.meaning.tier + _is_bare_signal(each) for each in troubles)


def _is_bare_signal(trouble: Trouble) -> bool:
    return isinstance(trouble.event, Exit) or getattr(trouble.event, "kind", None) == "crash"


def _compare(one: list[Trouble], other: list[Trouble]) -> int:
    return _tier(one) - _tier(other) or precedes(other[0].event, one[0].event) - precedes(one[0].event, other[0].event)


def _finding(attempt: Attempt, troubles: list[Trouble], everything: list[Trouble], timeout: Event | None) -> Finding:
    first = min(troubles, key=lambda each: (each.meaning.tier, each.process.rank is None))
    event, _, meaning = first
    if meaning.cause == "host_out_of_memory":
        troubles = troubles + list(filter(_is_sigkill, everything))
    affected = list({each.process: None for each in troubles if each.meaning.names_speaker})
    ranked = [each for each in affected if each.rank is not None]
    weight = _weight(meaning, after_timeout=timeout is not None and precedes(timeout, event))
    finding = Finding(meaning.cause, weight, "", action=meaning.action, kind=getattr(event, "kind", None))
    _assign_blame(attempt, finding, affected, ranked)
    _describe(finding, first, troubles, ranked or affected[:1])
    finding.evidence = _evidence(attempt, troubles, event, ranked)
    _name_hosts(attempt, finding, troubles)
    if meaning.cause == "rendezvous_failure":
        _name_the_missing(attempt, finding, troubles)
        _show_earlier_error(attempt, finding, event)
    return finding


def _is_sigkill(trouble: Trouble) -> bool:
    return isinstance(trouble.event, Exit) and fatal_signal(trouble.event) == 9


def _weight(meaning: Meaning, after_timeout: bool) -> float:
    if meaning.tier == LAST_RESORT:
        return POSSIBLE + 0.02
    weight = HIGH + 1 if meaning.certain else MEDIUM + 0.9 if meaning.tier <= LINK else LOW + 0.6
    return min(weight, MEDIUM + 0.5) if after_timeout and meaning.tier != MACHINE else weight


def _describe(finding: Finding, first: Trouble, troubles: list[Trouble], named: list[Process]) -> None:
    event = first.event
    if not named and isinstance(event, Exit):
        finding.suspects = [each.process for each in troubles]
    if finding.all_ranks and finding.cause == "evaluate_exception":
        finding.cause = "rank_exception"  # nobody was sent elsewhere: it is a plain bug
    finding.summary = f"{_subject(finding, named)} {first.meaning.what}{_message(event)}"
    finding.location = None if finding.cause in _NOT_IN_THE_CODE else _location(first)


def _subject(finding: Finding, named: list[Process]) -> str:
    if not named or (finding.kind in ("host_out_of_memory", "native_crash") and named[0].rank is None):
        return "the job"
    return "every rank" if finding.all_ranks else who(named)


def _message(event: Event) -> str:
    return f": {event.message[:120]}" if isinstance(event, Stack) and event.message else ""


def _location(trouble: Trouble) -> Location | None:
    process = trouble.process
    if isinstance(trouble.event, OutOfStep) and process.waits:
        return locate(process.wait.site.user_frames)
    return locate(site_of(process.error.frames).user_frames) if process.error else None


def _victims(attempt: Attempt, failed: list[Process]) -> list[Process]:
    own_fault = set(failed)
    return [process for process in attempt.ranks.values() if process.waits and process not in own_fault]


def _assign_blame(attempt: Attempt, finding: Finding, affected: list[Process], ranked: list[Process]) -> None:
    nameless = [process for process in affected if process.rank is None and process.error]
    world = attempt.world_size
    sure_of_size = attempt.world_size_known or bool(attempt.exits)
    if world > 1 and max(len(ranked), len(nameless)) >= world and (sure_of_size or len(ranked) > 2):
        finding.all_ranks = True
        return
    others_went_on = bool(_victims(attempt, ranked))
    # A bug that several ranks hit at once would have hit the rest too, had the launcher let them get there.
    race = finding.cause.endswith("_exception") and len(ranked) > 1 and not others_went_on
    # More faults than names: the launcher shows only the first process that it saw die.
    hidden = len(ranked) == 1 and len(nameless) > 1
    # So too where other ranks' errors cannot be seen, or where the error is in the program's text.
    unexplained = any(p.exit and p.exit.exit_code == 1 and p.state is State.UNSEEN for p in attempt.ranks.values())
    folded = "lines_folded" in attempt.notices and finding.cause != "gpu_hardware"
    static = any(each.error and each.error.exception in _SAME_ON_EVERY_RANK for each in ranked)
    hidden |= not others_went_on and (static or folded or (unexplained and bool(attempt.losses)))
    finding.culprits, finding.suspects = ([], ranked) if race or hidden else (ranked, [])
    if (race or len(nameless) > 1) and finding.cause == "evaluate_exception":
        finding.cause = "rank_exception"


def _evidence(attempt: Attempt, troubles: list[Trouble], first: Event, ranked: list[Process]) -> list[Evidence]:
    meaning = next(each.meaning for each in troubles if each.event is first)
    others = len({each.process for each in troubles if each.process.rank is not None and each.meaning == meaning}) - 1
    note = "the first error that the job did not survive"
    evidence = [cite(first, note + (f"; {others:,} other rank{'s' * (others > 1)} failed alike" if others > 0 else ""))]
    exits = [process.exit for process in ranked[:1] if process.exit and process.exit is not first]
    evidence += [cite(exit, f"the launcher saw {who(ranked[:1])} end") for exit in exits]
    if ranked and (victims := _victims(attempt, ranked)):
        evidence.append(cite(victims[0].wait.event, f"an echo: {who(victims)} only lost a peer"))
    return evidence


def _name_hosts(attempt: Attempt, finding: Finding, troubles: list[Trouble]) -> None:
    faults = [(each.event, each.process) for each in troubles if isinstance(each.event, Fault)]
    hosts: set[str | None] = set()
    if finding.cause == "node_failure":
        hosts = {short_host(fault.host) for fault, _ in faults}
    elif finding.action == "exclude_and_retry":
        own = [(fault, process) for fault, process in faults if meaning_of(fault).action == finding.action]  # type: ignore[union-attr]
        hosts = {process.host or short_host(fault.speaker.host) for fault, process in own}
    elif finding.cause == "network_fault":
        # One pair implicates only the link. Several hosts that all lose one peer implicate that peer.
        pairs = {(process.host or fault.speaker.host, fault.peer) for fault, process in faults if fault.peer}
        accused = Counter(peer for _, peer in pairs).most_common(2)
        if accused and accused[0][1] >= 2 and (len(accused) == 1 or accused[1][1] < accused[0][1]):
            hosts = {attempt.hosts_by_address.get(accused[0][0] or "", accused[0][0])}
            finding.action = "exclude_and_retry"
    finding.bad_hosts = sorted(host for host in hosts if host)
    if finding.bad_hosts and not finding.culprits:
        finding.summary += f" ({', '.join(finding.bad_hosts[:4])})"
    if finding.action == "exclude_and_retry" and not finding.bad_hosts:
        finding.action = "retry"


def _name_the_missing(attempt: Attempt, finding: Finding, troubles: list[Trouble]) -> None:
    """The store's count says how many are missing. If just that many are unheard of, they are the ones."""
    counts = [each.event for each in troubles if isinstance(each.event, Fault) and each.event.joined is not None]
    arrived = {each.process.rank for each in troubles}
    missing = [rank for rank in range(attempt.world_size) if rank not in arrived]
    if counts and missing and len(missing) == (counts[-1].world_size or 0) - (counts[-1].joined or 0):
        finding.culprits = [attempt.ranks.get(rank) or Process(rank) for rank in missing]
        finding.summary = f"the job never started, because {ranks_in_words(missing)} did not join"


def _show_earlier_error(attempt: Attempt, finding: Finding, gave_up: Event) -> None:
    """A rank that dies before it joins has no rank on its traceback, and a handler such as Hydra's may print it."""
    errors = (process.last_words for process in attempt.processes if not process.faults and not process.waits)
    if error := next((each for each in errors if each and each.frames and not precedes(gave_up, each)), None):
        finding.summary += f"; a process had raised {(error.exception or '').rpartition('.')[2]}{_message(error)}"
        finding.evidence.append(cite(error, "raised before the ranks had joined, and probably why some are missing"))
