"""Turns digests into attempts, process identities, groups and per-rank states. It knows no message's wording."""

import itertools

from ..events import EventList
from ..parsing import Digest
from . import recorders, states
from .chains import join_chains
from .folding import Folder
from .identity import Identities, Layout, short_host
from .launchers import count_terminated, mark_unsignalled
from .looks import without_healthy_looks
from .loose_ranks import forget_implausible_ranks
from .model import DEFAULT_GROUP, Attempt, Call, Group, Process, State, Tally
from .ranks import Ranks
from .runs import Job, Segment, find_twins, split_attempts, split_jobs, stale_dumps
from .setting import describe_setting
from .silence import mark_silent
from .sites import Site, site_of
from .states import fatal_signal, signal_name, signal_number
from .survival import set_aside_survived
from .unread import unread_failures

__all__ = [
    "DEFAULT_GROUP", "Attempt", "Call", "Group", "Job", "Layout", "Process", "Ranks", "Site", "State", "Tally",
    "build_attempts", "fatal_signal", "short_host", "signal_name", "signal_number", "site_of",
]  # fmt: skip


def build_attempts(digests: list[Digest], layout: Layout) -> list[Attempt]:
    """Of all jobs, oldest first."""
    runs = [(job, segments) for job in split_jobs(digests) for segments in split_attempts(job.files)]
    return [_build(number, job, segments, layout) for number, (job, segments) in enumerate(runs)]


def _build(number: int, job: Job, segments: list[Segment], layout: Layout) -> Attempt:
    forget_implausible_ranks(segments)
    attempt = Attempt(number, job, EventList(itertools.chain.from_iterable(segment.events for segment in segments)))
    if stale := stale_dumps(attempt.events):
        attempt.events = EventList(event for event in attempt.events if event.origin.file not in stale)
        attempt.assumptions.append(
            f"{len(stale)} dump(s), such as {min(stale)}, date from an earlier run and were set aside"
        )
    identities = Identities(segments, layout)
    attempt.hosts_by_address = identities.addresses
    attempt.twins = None if identities.filtered else find_twins(attempt.events)
    attempt.events = join_chains(without_healthy_looks(attempt.events))
    folder = Folder(attempt, identities)
    folder.fold()
    states.add_unnumbered_waits(folder)
    members = recorders.add_dumps(folder)
    recorders.add_tallies(folder)
    attempt.world_size = max(identities.world_size, max(attempt.ranks, default=-1) + 1)
    attempt.world_size_known = identities.world_size_known and attempt.world_size == identities.world_size
    if "lines_folded" in attempt.notices:
        attempt.losses.append("Ray folded similar lines into one, which hides ranks and their numbers")
    if identities.filtered:
        attempt.losses.append("torchrun shows only some local ranks' output")
    attempt.terminated = count_terminated(attempt.events)
    states.build_groups(folder, members)
    attempt.unread = unread_failures(attempt.events, has_waits=bool(attempt.groups))
    attempt.finish = folder.finish
    set_aside_survived(folder)
    mark_unsignalled(folder, segments)
    states.settle_states(folder)
    mark_silent(folder, segments)
    attempt.assumptions += identities.assumptions
    describe_setting(attempt)
    return attempt
