"""One answer for all evidence: where was each rank when the job stopped?"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..events import (
    Absentees,
    Desync,
    Echo,
    Event,
    Exit,
    Fault,
    Frame,
    Kill,
    Launches,
    NcclCall,
    Notice,
    Progress,
    Stack,
    Stopped,
)
from .sites import Site, site_of

DEFAULT_GROUP = "0"
POINT_TO_POINT = ("SEND", "RECV")


@dataclass(slots=True)
class Call:
    """One collective on one rank. `seq_num` counts from 1, as the watchdog does."""

    event: Event
    group: str | None = DEFAULT_GROUP
    """None if it is known only not to be comparable with other ranks' calls."""
    seq_num: int | None = None
    op: str | None = None
    numel: int | None = None
    numel_out: int | None = None
    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    frames: tuple[Frame, ...] = ()
    timeout_ms: int | None = None
    began: int | None = None
    """The clock when the CPU made the call."""
    peer: int | None = None
    mismatch: bool = False
    """A check found that some other rank was in another call."""
    hearsay: bool = False
    """Known only from a peer's half of a fingerprint mismatch."""

    @property
    def site(self) -> Site:
        return site_of(self.frames)

    @property
    def is_barrier(self) -> bool:
        """NCCL's barrier is a one-element all-reduce, which only a stack or a dump tells from any other."""
        return self.op == "BARRIER" or (self.site.op == "BARRIER" and self.numel in (None, 1))

    @property
    def is_point_to_point(self) -> bool:
        return self.op in POINT_TO_POINT or (self.op == "COALESCED" and self.numel is None)


class Counters(NamedTuple):
    event: Event
    enqueued: int | None
    completed: int | None


class Tally(NamedTuple):
    """A process's COLL lines on one communicator."""

    total: int
    tail: list[NcclCall]


@dataclass(slots=True, eq=False)
class Process:
    rank: int | None = None
    local_rank: int | None = None
    host: str | None = None
    pid: int | None = None
    gpu: int | None = None
    bus_id: str | None = None
    state: str = "unseen"
    """"waiting", "raised", "crashed", "exited", "busy", "silent" or "unseen"."""
    waits: list[Call] = field(default_factory=list)
    """Oldest first, so the first is the one that holds the rank up."""
    history: list[Call] = field(default_factory=list)
    """Earlier calls, where a dump or DETAIL's lines give them."""
    counters: dict[str, Counters] = field(default_factory=dict)
    faults: list[Fault] = field(default_factory=list)
    """Its own, and not those that followed its timeout."""
    echoes: list[Echo] = field(default_factory=list)
    error: Stack | None = None
    """The exception or fatal signal of its own that ended it."""
    caught: list[Stack] = field(default_factory=list)
    sample: Stack | None = None
    """Its stack while it lived, or when it was interrupted."""
    exit: Exit | None = None
    stopped: Stopped | None = None
    alive: Event | None = None
    """Shows that it was still running when its peers gave up."""
    left: Event | None = None
    """Shows that it reached the end of its program."""
    has_dump: bool = False
    progress: list[Progress] = field(default_factory=list)

    @property
    def wait(self) -> Call:
        return self.waits[0]

    def wait_in(self, group: str) -> Call | None:
        return next((wait for wait in self.waits if wait.group == group), None)

    def echo(self, *kinds: str) -> Echo | None:
        return next((echo for echo in self.echoes if echo.kind in kinds), None)


@dataclass(slots=True, eq=False)
class Group:
    name: str
    desc: str | None = None
    members: Sequence[int] | None = None
    """Global ranks, if all are known."""
    least_size: int = 2
    waiters: list[Process] = field(default_factory=list)
    assumed: bool = False
    """The lines name no group, so the default group is a guess."""


@dataclass(eq=False)
class Attempt:
    """One run of the job, from a start or restart to its end."""

    number: int
    events: list[Event]
    ranks: dict[int, Process] = field(default_factory=dict)
    unnamed: list[Process] = field(default_factory=list)
    """Processes whose global rank the logs do not give."""
    groups: dict[str, Group] = field(default_factory=dict)
    world_size: int = 0
    """At least this many ranks ran."""
    world_size_known: bool = False
    exits: list[Exit] = field(default_factory=list)
    kills: list[Kill] = field(default_factory=list)
    notices: dict[str, Notice] = field(default_factory=dict)
    """The last of each kind."""
    progress: list[Progress] = field(default_factory=list)
    absentees: list[tuple[Absentees | Desync, tuple[int, ...]]] = field(default_factory=list)
    """Reports that name absent ranks, with those ranks as global ranks."""
    tallies: dict[str, dict[Process, Tally]] = field(default_factory=dict)
    launches: list[tuple[Launches, Process | None]] = field(default_factory=list)
    hosts_by_address: dict[str, str] = field(default_factory=dict)
    closed_communicators: Event | None = None
    losses: list[str] = field(default_factory=list)
    """Ways in which lines are known to be missing."""
    assumptions: list[str] = field(default_factory=list)
    frameworks: set[str] = field(default_factory=set)
    torch_version: tuple[int, int] | None = None
    """The oldest release that prints what the log shows, or None if nothing dates it."""
    uses_gloo: bool = False

    @property
    def processes(self) -> list[Process]:
        return [*self.ranks.values(), *self.unnamed]
