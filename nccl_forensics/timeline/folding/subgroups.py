"""Whether a job has groups besides the default one, in which a line's `Rank N` is no global rank."""

import itertools
from collections import defaultdict

from ...events import Echo, Event, EventList, Fingerprint, Progress, StuckWork, WorkStatus


def shows_subgroups(events: EventList, watchdog: list[StuckWork | WorkStatus]) -> bool:
    """Whether some line's `Rank N` is not the global rank N."""
    for event in events:
        speaker = event.speaker
        if speaker.rank is not None and speaker.group_rank != speaker.rank and _has_another_number(event):
            return True
    return all(each.speaker.rank is None for each in watchdog) and _two_claim_one_number(watchdog)


def _has_another_number(event: Event) -> bool:
    number = event.speaker.group_rank
    if number is None and (type(event) is Echo or (type(event) is Fingerprint and not event.of_peer)):
        number = event.group_rank
    return number is not None and number != event.speaker.rank and type(event) is not Progress


def _two_claim_one_number(watchdog: list[StuckWork | WorkStatus]) -> bool:
    """Before 2.2 there is no global prefix, and only this gives subgroups away."""
    accounts: dict[int | None, set[tuple[int, int]]] = defaultdict(set)
    for each in watchdog:
        if isinstance(each, StuckWork) and each.ran_ms is not None:
            accounts[each.speaker.group_rank].add((each.seq_num or 0, each.ran_ms))
    return not all(map(_are_of_one_process, accounts.values()))


def _are_of_one_process(accounts: set[tuple[int, int]]) -> bool:
    """It reports each overdue work item once, and their numbers follow one another."""
    return all(later[0] - earlier[0] == 1 for earlier, later in itertools.pairwise(sorted(accounts)))
