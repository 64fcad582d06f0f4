"""The steps from an attempt's events to its finished record, in order."""

import itertools

from ..events import EventList
from ..parsing import Digest
from .caught_waits import keep_standing_waits
from .chains import join_chains
from .folding import Folder, fold
from .groups import build_groups
from .identity import Identities, Layout, forget_implausible_ranks
from .last_words import attribute_by_exit
from .launchers import count_terminated, mark_unsignalled
from .looks import without_healthy_looks
from .model import Attempt
from .recorders import add_dumps
from .runs import Job, Segment, find_twins, split_attempts, split_jobs, stale_dumps
from .setting import describe_setting
from .silence import mark_silent
from .states import settle_states
from .survival import set_aside_survived
from .tallies import add_tallies
from .unnumbered import add_unnumbered_waits
from .unread import unread_failures


def build_attempts(digests: list[Digest], layout: Layout) -> list[Attempt]:
    """Of all jobs, oldest first."""
    runs = [(job, segments) for job in split_jobs(digests) for segments in split_attempts(job.files)]
    return [_build(number, job, segments, layout) for number, (job, segments) in enumerate(runs)]


def _build(number: int, job: Job, segments: list[Segment], layout: Layout) -> Attempt:
    forget_implausible_ranks(segments)
    attempt = Attempt(number, job, EventList(itertools.chain.from_iterable(segment.events for segment in segments)))
    _set_aside_stale_dumps(attempt)
    identities = Identities(segments, layout)
    attempt.hosts_by_address = identities.addresses
    attempt.twins = None if identities.filtered else find_twins(attempt.events)
    attempt.events = join_chains(without_healthy_looks(attempt.events))
    folder = fold(attempt, identities)
    _settle_waits(folder)
    _settle_ends(folder, segments)
    attempt.assumptions += identities.assumptions
    if identities.world.is_contradicted:
        attempt.assumptions.append("--world-size was not used: the logs show more ranks than that")
    describe_setting(attempt)
    return attempt


def _set_aside_stale_dumps(attempt: Attempt) -> None:
    if stale := stale_dumps(attempt.events):
        attempt.events = EventList(event for event in attempt.events if event.origin.file not in stale)
        attempt.assumptions.append(
            f"{len(stale)} dump(s), such as {min(stale)}, date from an earlier run and were set aside"
        )


def _settle_waits(folder: Folder) -> None:
    attempt, world = folder.attempt, folder.identities.world
    attribute_by_exit(folder)
    keep_standing_waits(folder)
    add_unnumbered_waits(folder)
    members = add_dumps(folder)
    add_tallies(folder)
    attempt.world_size = max(world.size, max(attempt.ranks, default=-1) + 1)
    attempt.world_size_known = world.size_known and attempt.world_size == world.size
    build_groups(folder, members)


def _note_losses(folder: Folder) -> None:
    attempt = folder.attempt
    if "lines_folded" in attempt.notices:
        attempt.losses.append("Ray folded similar lines into one, which hides ranks and their numbers")
    if folder.identities.filtered:
        attempt.losses.append("torchrun shows only some local ranks' output")
    attempt.unread = unread_failures(attempt.events, has_waits=bool(attempt.groups))


def _settle_ends(folder: Folder, segments: list[Segment]) -> None:
    attempt = folder.attempt
    attempt.finish, attempt.terminated = folder.finish, count_terminated(attempt.events)
    _note_losses(folder)
    set_aside_survived(folder)
    mark_unsignalled(folder, segments)
    settle_states(folder)
    mark_silent(folder, segments)
