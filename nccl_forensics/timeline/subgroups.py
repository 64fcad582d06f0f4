"""Whether a job has groups besides the default one, in which a line's `Rank N` is no global rank."""

import itertools
from collections import defaultdict

from ..events import Echo, EventList, Fingerprint, Progress, StuckWork, WorkStatus


def shows_subgroups(events: EventList, watchdog: list[StuckWork | WorkStatus]) -> bool:
    """Whether some line's `Rank N` is not the global rank N."""
    for event in events:
        speaker = event.speaker
        if (rank := speaker.rank) is not None and (number := speaker.group_rank) != rank:
            if number is None and (type(event) is Echo or (type(event) is Fingerprint and not event.of_peer)):
                number = event.group_rank
            if number is not None and number != rank and type(event) is not Progress:
                return True
    if any(each.speaker.rank is not None for each in watchdog):
        return False
    # Before 2.2 there is no global prefix, and only two processes that claim one number give subgroups away.
    accounts: dict[int | None, set[tuple[int | None, int | None]]] = defaultdict(set)
    for each in watchdog:
        if isinstance(each, StuckWork) and each.speaker.rank is None and each.ran_ms is not None:
            accounts[each.speaker.group_rank].add((each.seq_num, each.ran_ms))
    for own_accounts in accounts.values():
        seq_nums = sorted(seq_num or 0 for seq_num, _ in own_accounts)
        # One process reports each overdue work item once, and their numbers follow one another.
        if any(later - earlier != 1 for earlier, later in itertools.pairwise(seq_nums)):
            return True
    return False
