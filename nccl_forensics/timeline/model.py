"""One answer for all evidence: where was each rank when the job stopped?"""

from collections.abc import Sequence
from enum import Enum
from typing import Literal, NamedTuple

from msgspec import Struct

from ..events import (
    Absentees,
    Desync,
    Echo,
    Event,
    EventList,
    Exit,
    Fault,
    Frame,
    Kill,
    Launches,
    NcclCall,
    Notice,
    OutOfStep,
    Progress,
    Record,
    Stack,
    Stopped,
)
from .runs import Job, Twins
from .sites import Site, site_of

Backend = Literal["nccl", "gloo"]

DEFAULT_GROUP = "0"
UNKNOWN_GROUP = "?"
_MAY_BE_POINT_TO_POINT = {"SEND", "RECV", "COALESCED"}


class State(Enum):
    WAITING = "waiting"
    RAISED = "raised"
    CRASHED = "crashed"
    EXITED = "exited"
    BUSY = "busy"
    """Alive, and outside collectives."""
    SILENT = "silent"
    """Its report would be in these files, and is not."""
    UNSEEN = "unseen"

    __hash__ = object.__hash__  # Enum's own is a Python function, and is called once for each rank


class Call(Struct):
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
    backend: Backend | None = None
    """None where the evidence does not say, as in a stack sample or a dump."""

    @property
    def site(self) -> Site:
        return site_of(self.frames)

    @property
    def is_barrier(self) -> bool:
        """NCCL's barrier is a one-element all-reduce, which only a stack or a dump tells from any other."""
        could_be_one = self.op in (None, "ALLREDUCE") and self.numel in (None, 1)
        return self.op == "BARRIER" or (could_be_one and self.site.op == "BARRIER")

    @property
    def is_identified(self) -> bool:
        """Whether a rank with the same number and size can be taken to be in this very call."""
        return self.seq_num is not None and self.numel is not None

    @property
    def is_point_to_point(self) -> bool:
        return self.op in _MAY_BE_POINT_TO_POINT and (self.op != "COALESCED" or self.numel is None)


class Counters(Struct, frozen=True):
    event: Event
    enqueued: int | None
    completed: int | None


class Tally(NamedTuple):
    """A process's COLL lines on one communicator."""

    total: int
    tail: list[NcclCall]


class Process(Struct, eq=False):
    rank: int | None = None
    local_rank: int | None = None
    host: str | None = None
    pid: int | None = None
    gpu: int | None = None
    bus_id: str | None = None
    state: State = State.UNSEEN
    waits: list[Call] = []
    """Oldest first, so the first is the one that holds the rank up."""
    history: list[Call] = []
    """Earlier calls, where a dump or DETAIL's lines give them."""
    counters: dict[str, Counters] = {}
    faults: list[Fault] = []
    """Its own, and not those that it outlived or that followed its timeout."""
    echoes: list[Echo] = []
    witnessed: list[OutOfStep] = []
    """Checks in which it found that the ranks disagree. They say nothing against it."""
    error: Stack | None = None
    """The exception or fatal signal of its own that ended it."""
    caught: list[Stack] = []
    """Exceptions that a handler printed, or that it outlived."""
    last_words: Stack | None = None
    """The last of `caught`, unless the job went on. A handler may have printed it and then exited."""
    sample: Stack | None = None
    """Its stack while it lived, or when it was interrupted."""
    exit: Exit | None = None
    stopped: Stopped | None = None
    alive: Event | None = None
    """Shows that it was still running when its peers gave up."""
    left: Event | None = None
    """Shows that it reached the end of its program."""
    has_dump: bool = False
    record: Record | None = None
    progress: list[Progress] = []

    @property
    def wait(self) -> Call:
        return self.waits[0]

    def wait_in(self, group: str) -> Call | None:
        for wait in self.waits:
            if wait.group == group:
                return wait
        return None

    def echo(self, *kinds: str) -> Echo | None:
        for echo in self.echoes:
            if echo.kind in kinds:
                return echo
        return None


class Group(Struct, eq=False):
    name: str
    desc: str | None = None
    members: Sequence[int] | None = None
    """Global ranks, if all are known."""
    least_size: int = 2
    waiters: list[Process] = []
    assumed: bool = False
    """The lines name no group, so the default group is a guess."""


class Attempt(Struct, eq=False):
    """One run of the job, from a start or restart to its end."""

    number: int
    """Counts the attempts of all jobs in the input."""
    job: Job
    events: EventList
    twins: Twins | None = None
    ranks: dict[int, Process] = {}
    unnamed: list[Process] = []
    """Processes whose global rank the logs do not give."""
    groups: dict[str, Group] = {}
    world_size: int = 0
    """At least this many ranks ran."""
    world_size_known: bool = False
    exits: list[Exit] = []
    terminated: int = 0
    """How many workers were still alive when a launcher signalled them, whether or not their ranks are known."""
    kills: list[Kill] = []
    """Signals from outside, as a launcher, a scheduler, a handler or a shell reports them."""
    finish: Event | None = None
    """The program's word that training was over."""
    notices: dict[str, Notice] = {}
    """The last of each kind."""
    progress: list[Progress] = []
    absentees: list[tuple[Absentees | Desync, tuple[int, ...]]] = []
    """Reports that name absent ranks, with those ranks as global ranks."""
    tallies: dict[str, dict[Process, Tally]] = {}
    launches: list[tuple[Launches, Process | None]] = []
    hosts_by_address: dict[str, str] = {}
    closed_communicators: Event | None = None
    unread: list[Echo] = []
    """Lines that look like a failed collective, and could not be read in full."""
    losses: list[str] = []
    """Ways in which lines are known to be missing."""
    assumptions: list[str] = []
    frameworks: set[str] = set()
    torch_version: tuple[int, int] | None = None
    """The oldest release that prints what the log shows, or None if nothing dates it."""
    uses_gloo: bool = False

    @property
    def processes(self) -> list[Process]:
        return [*self.ranks.values(), *self.unnamed]

    @property
    def is_recorded(self) -> bool:
        """Whether it ran under `run`."""
        return Record in self.events.types or "run_failed" in self.notices

    def members_seen(self, group: Group) -> list[Process]:
        members = group.members or ()
        if isinstance(members, range):
            return [process for rank, process in sorted(self.ranks.items()) if rank in members]
        return [process for rank in members if (process := self.ranks.get(rank))]
