"""Ranks that stand alike, and how complete the evidence on them is."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from ...events import Stack
from ..model import Attempt, Call, Process, State
from ..sites import site_of
from .places import Place, places_of

_MAX_ABSENT = 4096
_ABSENT_PLACES = {State.EXITED: Place.LEFT, State.BUSY: Place.BUSY, State.SILENT: Place.SILENT}


@dataclass(frozen=True, eq=False)
class Cohort:
    processes: list[Process]
    """Empty for ranks that may exist, and of which the logs show nothing."""
    places: frozenset[Place]
    call: Call | None = None
    """The one of `calls` that says most about itself."""
    calls: Sequence[Call] = ()

    @classmethod
    def waiting(cls, calls: list[tuple[Process, Call]]) -> "Cohort":
        process, call = max(calls, key=lambda each: _detail(each[1]))
        return cls([process for process, _ in calls], places_of(process, call), call, [call for _, call in calls])

    @classmethod
    def absent(cls, processes: list[Process], place: Place = Place.UNSEEN) -> "Cohort":
        return cls(processes, frozenset({place}))

    def __len__(self) -> int:
        return len(self.processes)

    def __bool__(self) -> bool:
        return True

    @cached_property
    def ranks(self) -> frozenset[int | None]:
        return frozenset(process.rank for process in self.processes)

    @property
    def is_rank0(self) -> bool:
        return self.ranks == {0}

    @property
    def is_named(self) -> bool:
        return bool(self.processes) and None not in self.ranks

    def is_at(self, places: Iterable[Place]) -> bool:
        """Whether it is certainly at one of these."""
        return self.places <= set(places)

    def split(self, some: set[Process]) -> tuple["Cohort", "Cohort"]:
        """Of a cohort that waits, these ranks and the others."""
        calls = list(zip(self.processes, self.calls, strict=True))
        these, others = ([each for each in calls if (each[0] in some) is is_in] for is_in in (True, False))
        return self.waiting(these), self.waiting(others)

    @classmethod
    def joined(cls, cohorts: list["Cohort"]) -> "Cohort":
        processes = [process for each in cohorts for process in each.processes]
        places = frozenset(place for each in cohorts for place in each.places)
        return cls(processes, places, cohorts[0].call, [call for each in cohorts for call in each.calls])


def _detail(call: Call) -> tuple[bool, ...]:
    return bool(call.frames), call.op is not None, not call.hearsay, call.numel is not None


def waiting_cohorts(calls: Iterable[tuple[Process, Call, object]]) -> list[Cohort]:
    """By the key that comes with each call, largest first."""
    alike: dict[object, list[tuple[Process, Call]]] = defaultdict(list)
    for process, call, key in calls:
        alike[key].append((process, call))
    cohorts = map(Cohort.waiting, alike.values())
    return sorted(cohorts, key=lambda cohort: (-len(cohort), min(rank or 0 for rank in cohort.ranks)))


def largest_cohort(waiters: list[Process]) -> Cohort:
    """The most ranks that wait at one number of one group."""
    keys = [(process.wait.group, process.wait.seq_num) for process in waiters]
    key = Counter(keys).most_common(1)[0][0]
    return Cohort.waiting([(process, process.wait) for process, each in zip(waiters, keys, strict=True) if each == key])


def absent_cohorts(processes: Iterable[Process]) -> list[Cohort]:
    """The most telling place first."""
    alike: dict[Place, list[Process]] = defaultdict(list)
    for process in processes:
        alike[_ABSENT_PLACES.get(process.state, Place.UNSEEN)].append(process)
    order = (Place.LEFT, Place.BUSY, Place.SILENT, Place.UNSEEN)
    return [Cohort.absent(alike[place], place) for place in order if place in alike]


@dataclass(frozen=True)
class Completeness:
    """How much of the job the logs show."""

    attempt: Attempt
    waiters: list[Process]

    @cached_property
    def missing(self) -> list[Process]:
        """The ranks that are not known to wait. None can be listed while a waiter has no rank."""
        reporting = {process.rank for process in self.waiters}
        if None in reporting or self.attempt.world_size - len(reporting) > _MAX_ABSENT:
            return []
        ranks = self.attempt.ranks
        return [ranks.get(rank) or Process(rank) for rank in range(self.attempt.world_size) if rank not in reporting]

    @property
    def knows_size(self) -> bool:
        """A launcher's account of the end covers every rank of its node."""
        return self.attempt.world_size_known or bool(self.attempt.exits)

    @cached_property
    def spans_nodes(self) -> bool:
        return any(process.local_rank not in (None, rank) for rank, process in self.attempt.ranks.items())

    @cached_property
    def clashed(self) -> bool:
        """A clash of calls ends the job at once, and a rank that is silent then was killed before it could speak."""
        aborted = any(each.echo("size_differs", "garbage_size") for each in (*self.waiters, *self.attempt.unnamed))
        return aborted or any(each.wait.mismatch or _unpickled_nonsense(each.wait) for each in self.waiters)

    @cached_property
    def lost_a_peer(self) -> bool:
        """The waiters' connections closed before any time was up."""
        timed_out = any(process.wait.timeout_ms or process.echo("timeout") for process in self.waiters)
        closed = any(process.echo("closed") for process in self.waiters)
        return closed and not timed_out and not self.attempt.kills

    @cached_property
    def lost_a_local_peer(self) -> bool:
        peers = [echo.peer or "" for waiter in self.waiters if (echo := waiter.echo("closed"))]
        return self.lost_a_peer and all(peer.startswith(("127.", "::1")) for peer in peers)

    @cached_property
    def places_of_the_unlisted(self) -> frozenset[Place]:
        """Of ranks that no line shows. If a launcher had nobody to stop, those on its node had ended."""
        launchers = {exit.launcher for exit in self.attempt.exits}
        may_have_stopped_some = self.attempt.terminated or self._starts_inside_the_launchers_error
        if may_have_stopped_some or not ("spawn" in launchers or self._only_waiters_failed):
            return frozenset({Place.UNSEEN})
        if self.lost_a_local_peer:
            return frozenset({Place.LEFT})
        return frozenset({Place.UNSEEN} if "spawn" in launchers else {Place.LEFT, Place.UNSEEN})

    @property
    def _starts_inside_the_launchers_error(self) -> bool:
        """A launcher names the workers that it stops before its traceback."""
        stacks = self.attempt.events.only(Stack)
        return any(not stack.whole and site_of(stack.frames).is_launcher for stack in stacks[:1])

    @property
    def _only_waiters_failed(self) -> bool:
        listed = {exit.rank for exit in self.attempt.exits if exit.launcher == "summary"}
        has_first_line = any(exit.launcher == "torchrun" for exit in self.attempt.exits)
        return has_first_line and listed == {each.rank for each in self.waiters}


def _unpickled_nonsense(call: Call) -> bool:
    """An object collective is not waiting by the time it unpickles: it received another call's bytes."""
    return any(frame.function == "_tensor_to_object" for frame in call.frames)
