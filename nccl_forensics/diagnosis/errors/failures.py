"""Which of the ranks' and machines' own errors is primary, and whom it blames."""

import functools
from collections import Counter, defaultdict
from dataclasses import dataclass

from ...events import Event, Exit, Fault, Stack, StuckWork, precedes
from ...timeline import Attempt, Process, State, fatal_signal, short_host
from ..findings import Cause, Claim, Confidence, Finding
from .faults import Meaning, Tier
from .troubles import Trouble, find_troubles

_SAME_ON_EVERY_RANK = ("ModuleNotFoundError", "ImportError", "SyntaxError", "IndentationError")
_EXCEPTIONS = (Cause.RANK_EXCEPTION, Cause.EVALUATE_EXCEPTION)


@dataclass(eq=False, kw_only=True)
class Failure(Finding):
    first: Trouble
    troubles: list[Trouble]
    """All of its cause."""
    earlier_error: Stack | None = None
    """What a process raised before the ranks had joined."""

    @functools.cached_property
    def affected(self) -> list[Process]:
        return list({each.process: None for each in self.troubles if each.meaning.names_speaker})

    @functools.cached_property
    def ranked(self) -> list[Process]:
        return [process for process in self.affected if process.rank is not None]

    @functools.cached_property
    def alike(self) -> list[Process]:
        """The ranks whose error is of the very kind of the first."""
        same = {each.process for each in self.troubles if each.meaning == self.first.meaning}
        return [process for process in self.ranked if process in same]

    def victims(self, attempt: Attempt) -> list[Process]:
        failed = set(self.ranked)
        return [process for process in attempt.ranks.values() if process.waits and process not in failed]


def own_failures(attempt: Attempt) -> list[Failure]:
    """One to a cause, the primary one first."""
    timeout = next((event for event in attempt.events if isinstance(event, StuckWork) and event.timed_out), None)
    troubles = find_troubles(attempt, timeout)
    by_cause: dict[Cause, list[Trouble]] = defaultdict(list)
    for trouble in troubles:
        by_cause[trouble.meaning.cause].append(trouble)
    ordered = sorted(by_cause.values(), key=functools.cmp_to_key(_compare))
    failures = [_failure(attempt, each, troubles, timeout) for each in ordered]
    for later in failures[1:]:
        later.claim = Claim.ALTERNATIVE
    return failures


def _tier(troubles: list[Trouble]) -> int:
    # A signal says less than any message of the process that it ended.
    return min(2 * each.meaning.tier + _is_bare_signal(each) for each in troubles)


def _is_bare_signal(trouble: Trouble) -> bool:
    return isinstance(trouble.event, Exit) or getattr(trouble.event, "kind", None) == "crash"


def _compare(one: list[Trouble], other: list[Trouble]) -> int:
    return _tier(one) - _tier(other) or precedes(other[0].event, one[0].event) - precedes(one[0].event, other[0].event)


def _failure(attempt: Attempt, troubles: list[Trouble], everything: list[Trouble], timeout: Event | None) -> Failure:
    first = min(troubles, key=lambda each: (each.meaning.tier, each.process.rank is None))
    event, _, meaning = first
    if meaning.cause is Cause.HOST_OUT_OF_MEMORY:
        troubles = troubles + list(filter(_is_sigkill, everything))
    failure = Failure(
        cause=meaning.cause,
        claim=_claim(meaning),
        action=meaning.action,
        confidence=_confidence(meaning, after_timeout=timeout is not None and precedes(timeout, event)),
        kind=getattr(event, "kind", None),
        first=first,
        troubles=troubles,
    )
    _assign_blame(attempt, failure)
    _name_hosts(attempt, failure)
    if meaning.cause is Cause.RENDEZVOUS_FAILURE:
        failure.culprits = _never_joined(attempt, troubles)
        failure.earlier_error = _earlier_error(attempt, event)
    return failure


def _is_sigkill(trouble: Trouble) -> bool:
    return isinstance(trouble.event, Exit) and fatal_signal(trouble.event) == 9


def _claim(meaning: Meaning) -> Claim:
    if meaning.tier is Tier.LAST_RESORT:
        return Claim.LAST_RESORT
    return Claim.OWN_ERROR if meaning.certain or meaning.tier <= Tier.LINK else Claim.HINT


def _confidence(meaning: Meaning, after_timeout: bool) -> Confidence:
    if _claim(meaning) is not Claim.OWN_ERROR:
        return Confidence.LOW
    may_be_an_echo = after_timeout and meaning.tier is not Tier.MACHINE
    return Confidence.HIGH if meaning.certain and not may_be_an_echo else Confidence.MEDIUM


def _assign_blame(attempt: Attempt, failure: Failure) -> None:
    nameless = sum(process.rank is None and process.error is not None for process in failure.affected)
    if _all_failed(attempt, len(failure.ranked), max(nameless, _raised_alike(attempt, failure))):
        failure.all_ranks = True
        if failure.cause in (Cause.EVALUATE_EXCEPTION, Cause.UNEVEN_DATASET):
            failure.cause = Cause.RANK_EXCEPTION  # nobody was sent elsewhere: it is a plain bug
    elif not failure.affected and isinstance(failure.first.event, Exit):
        failure.suspects = [each.process for each in failure.troubles]
    # More faults than names: the launcher shows only the first process that it saw die.
    elif (len(failure.ranked) == 1 and nameless > 1) or _may_have_hit_all(attempt, failure):
        failure.suspects = failure.ranked
    else:
        failure.culprits = failure.ranked


def _raised_alike(attempt: Attempt, failure: Failure) -> int:
    """Tracebacks without ranks are printed through one another, and some lose the frames that say where they were."""
    first = failure.first.event
    if not isinstance(first, Stack):
        return 0
    return sum(process.error is not None and process.error.exception == first.exception for process in attempt.unnamed)


def _all_failed(attempt: Attempt, ranked: int, nameless: int) -> bool:
    sure_of_size = attempt.world_size_known or bool(attempt.exits) or ranked > 2
    return sure_of_size and max(ranked, nameless) >= attempt.world_size > 1


def _may_have_hit_all(attempt: Attempt, failure: Failure) -> bool:
    """No other rank is known to have got past the error, and there is reason to think that none would have."""
    if failure.victims(attempt):
        return False
    raised = {*failure.ranked, *(each for each in attempt.ranks.values() if each.error and not each.error.exception)}
    race = failure.cause in _EXCEPTIONS and len(raised) > 1
    static = any(each.error and each.error.exception in _SAME_ON_EVERY_RANK for each in failure.ranked)
    return race or static or _hides_errors(attempt, failure.cause)


def _hides_errors(attempt: Attempt, cause: Cause) -> bool:
    if "lines_folded" in attempt.notices and cause is not Cause.GPU_HARDWARE:
        return True
    unseen = (process for process in attempt.ranks.values() if process.state is State.UNSEEN)
    return bool(attempt.losses) and any(process.exit and process.exit.exit_code == 1 for process in unseen)


def _name_hosts(attempt: Attempt, failure: Failure) -> None:
    faults = [(each.event, each) for each in failure.troubles if isinstance(each.event, Fault)]
    failure.bad_hosts = sorted(filter(None, _bad_hosts(attempt, failure, faults)))
    if failure.bad_hosts:
        failure.action = "exclude_and_retry"
    elif failure.action == "exclude_and_retry":
        failure.action = "retry"


def _bad_hosts(attempt: Attempt, failure: Failure, faults: list[tuple[Fault, Trouble]]) -> set[str | None]:
    if failure.cause is Cause.NODE_FAILURE:
        return {short_host(fault.host) for fault, _ in faults}
    if failure.action == "exclude_and_retry":
        own = ((fault, each.process) for fault, each in faults if each.meaning.action == failure.action)
        return {process.host or short_host(fault.speaker.host) for fault, process in own}
    return {_peer_that_all_lost(attempt, faults)} if failure.cause is Cause.NETWORK_FAULT else set()


def _peer_that_all_lost(attempt: Attempt, faults: list[tuple[Fault, Trouble]]) -> str | None:
    """One pair implicates only the link. Several hosts that all lose one peer implicate that peer."""
    pairs = {(each.process.host or fault.speaker.host, fault.peer) for fault, each in faults if fault.peer}
    (peer, count), (_, runner_up), *_ = [*Counter(peer for _, peer in pairs).most_common(2), ("", 0), ("", 0)]
    return attempt.hosts_by_address.get(peer, peer) if count > max(1, runner_up) else None


def _never_joined(attempt: Attempt, troubles: list[Trouble]) -> list[Process]:
    """The store's count says how many are missing. If just that many are unheard of, they are the ones."""
    faults = (each.event for each in reversed(troubles) if isinstance(each.event, Fault))
    count = next(((fault.world_size or 0) - fault.joined for fault in faults if fault.joined is not None), None)
    arrived = {each.process.rank for each in troubles} - {None}
    if count != attempt.world_size - len(arrived):
        return []
    return [attempt.ranks.get(rank) or Process(rank) for rank in range(attempt.world_size) if rank not in arrived]


def _earlier_error(attempt: Attempt, gave_up: Event) -> Stack | None:
    """A rank that dies before it joins has no rank on its traceback, and a handler such as Hydra's may print it."""
    errors = (process.last_words for process in attempt.processes if not process.faults and not process.waits)
    return next((each for each in errors if each and each.frames and not precedes(gave_up, each)), None)
