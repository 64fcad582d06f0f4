"""The events. A grammar terminal fills the field of the same name, and its annotation gives the type."""

from collections.abc import Iterable
from typing import ClassVar, Literal, NamedTuple

from msgspec import Struct

from .origin import Origin, Speaker


class Frame(NamedTuple):
    file: str
    line: int
    function: str
    source: str = ""


class SharedFrames(tuple[Frame, ...]):
    """A stack that thousands of ranks share. It is a key at every turn, and a plain tuple is hashed anew each time."""

    def __init__(self, frames: Iterable[Frame] = ()) -> None:
        self._hash = tuple.__hash__(self)

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[type["SharedFrames"], tuple[tuple[Frame, ...]]]:
        return SharedFrames, (tuple(self),)  # another process hashes strings otherwise


class Event(Struct, frozen=True, gc=False):
    """A Struct, because a large job makes millions, and a frozen dataclass takes ten times as long to fill."""

    origin: Origin
    speaker: Speaker
    is_failure: ClassVar[bool] = False


class StuckWork(Event, frozen=True):
    """A work item that timed out, or that an NCCL error ended."""

    op: str | None = None
    seq_num: int | None = None
    numel_in: int | None = None
    numel_out: int | None = None
    timeout_ms: int | None = None
    ran_ms: int | None = None
    timed_out: bool = True
    is_failure = True


class WorkStatus(Event, frozen=True):
    seq_num: int
    last_enqueued: int
    last_completed: int
    last_started: int | None = None
    is_failure = True


class DumpSignal(Event, frozen=True):
    """The counters are always the default group's, whichever group hung."""

    last_enqueued: int | None = None
    last_completed: int | None = None
    from_rank: int | None = None
    """Who raised the alarm. That rank timed out, so it is a victim."""
    own_alarm: bool = False
    is_failure = True


class Desync(Event, frozen=True):
    """One row of a desync report. The ranks are group ranks."""

    ranks: tuple[int, ...]
    joined: bool
    seq_num: int = 0
    is_failure = True


class Fingerprint(Event, frozen=True):
    """A collective as TORCH_DISTRIBUTED_DEBUG=DETAIL describes it: the speaker's, or in a mismatch its peer's."""

    op: str | None = None
    group_rank: int | None = None
    calls_before: int | None = None
    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    of_peer: bool = False
    mismatch: bool = True
    is_failure = True


class Issued(Event, frozen=True):
    """DETAIL's line for a collective that is about to run."""

    op: str
    calls_before: int | None = None
    shape: tuple[int, ...] | None = None
    dtype: str | None = None


class Absentees(Event, frozen=True):
    """Ranks that the rest waited for. A monitored barrier gives group ranks, and its speaker is a waiter."""

    ranks: tuple[int, ...]
    timeout_ms: int | None = None
    by_observer: bool = False
    """A framework's coordinator says so: the ranks are global, the speaker need not wait, and the job may go on."""
    call: str | None = None
    """The name of the first call that these ranks have not made."""
    is_failure = True


class OutOfStep(Event, frozen=True):
    """A framework's own check found that the ranks disagree, and `kind` says on what. The speaker is a witness."""

    kind: str
    group_rank: int | None = None
    is_failure = True


class Echo(Event, frozen=True):
    """A rank's report that it lost a peer, or gave up waiting. The speaker is a victim."""

    kind: str
    group_rank: int | None = None
    timeout_ms: int | None = None
    direction: str | None = None
    peer: str | None = None
    earlier: bool = False
    """It was another call of this rank that timed out."""
    received: int | None = None
    expected: int | None = None
    """Bytes, where a message had the wrong size."""
    is_failure = True


class Fault(Event, frozen=True):
    """An error that can be a cause in its own right."""

    kind: str
    group_rank: int | None = None
    rank: int | None = None
    host: str | None = None
    pid: int | None = None
    peer: str | None = None
    code: int | None = None
    bus_id: str | None = None
    joined: int | None = None
    world_size: int | None = None
    is_failure = True


class Notice(Event, frozen=True):
    """A line that is no failure but bears on one."""

    kind: str
    version: str | None = None
    peer: str | None = None


class Identity(Event, frozen=True):
    """A line that ties ranks, processes and hosts together, or gives the size of the job."""

    kind: str
    rank: int | None = None
    local_rank: int | None = None
    host: str | None = None
    pid: int | None = None
    address: str | None = None
    world_size: int | None = None
    group_size: int | None = None
    job_id: int | None = None
    host_ranks: str | None = None
    """DeepSpeed's table, as printed: "'gpu07': [0, 1], 'gpu08': [2, 3]"."""


class Communicator(Event, frozen=True):
    comm: str
    comm_rank: int
    nranks: int
    stage: str | None = None
    device: int | None = None
    gpu: int | None = None
    bus_id: str | None = None
    comm_id: str | None = None


class NcclCall(Event, frozen=True):
    """A COLL line: the CPU made this call. Without `nranks` the line was torn."""

    op: str
    count: int | None = None
    datatype: int | None = None
    comm: str | None = None
    nranks: int | None = None
    stands_for: int = 1
    """This call and those before it that were counted but not kept."""


class Launches(Event, frozen=True):
    """One row of an `ncclras` report: how far some ranks of a communicator have got."""

    count: int = 0
    members: int = 1
    comm_rank: int | None = None
    pid: int | None = None
    host: str | None = None


class Exit(Event, frozen=True):
    """A launcher's word on how a process ended. A negative code is a signal."""

    launcher: str
    exit_code: int | None = None
    signal: str | None = None
    rank: int | None = None
    local_rank: int | None = None
    task_list: str | None = None
    host: str | None = None
    pid: int | None = None
    root_cause: bool = False
    is_failure = True


class Stopped(Event, frozen=True):
    """The launcher signalled this worker."""

    pid: int | None = None
    forced: bool = False
    was_alive: bool = True
    """False if the launcher says the same of workers that had already ended."""
    is_failure = True


class Kill(Event, frozen=True):
    """The job was told to end from outside."""

    kind: str
    signal: str | None = None
    is_failure = True


class Stack(Event, frozen=True):
    """Python frames, outermost first.

    `kind` is "exception", "collective" (the call that timed out), "sample" (a live process) or "crash".
    """

    kind: str
    frames: tuple[Frame, ...] = ()
    exception: str | None = None
    message: str = ""
    whole: bool = True
    """False if the header is missing or other tracebacks were mixed into it."""
    chained: bool = False
    """True if it was raised while the stream's previous exception was handled."""
    moved: bool | None = None
    """Whether a live process got anywhere between two samples."""
    is_failure = True


Activity = Literal[
    "evaluation_failed", "skipped", "gave_up", "stopped_early", "caught", "finished", "exiting",
    "saved", "saving", "scored", "done", "evaluating", "preparing", "working",
]  # fmt: skip
"""When a line holds several of these words, the first in this order says most."""


class Progress(Event, frozen=True):
    """What a line of ordinary output says the program was doing."""

    step: int | None = None
    total: int | None = None
    epoch: int | None = None
    activity: Activity | None = None
    elapsed_s: int | None = None
    is_bar: bool = False
    ends_file: bool = False
    epochs: int | None = None
    process: int | None = None
    """The number of a process, a worker or a GPU, which is a rank only in a job of one node."""
    time_of_day_s: int | None = None
    """Since midnight, where the line has no date that can be read."""
    remaining_s: int | None = None


class Entry(NamedTuple):
    """One flight-recorder entry."""

    group: str
    seq_num: int
    op: str
    shape: tuple[int, ...] | None
    dtype: str | None
    pending: bool | None
    """None if the backend does not say, as on Gloo."""
    frames: tuple[Frame, ...]
    peer: int | None = None
    """The group rank at the other end of a send or receive."""
    created_s: float | None = None
    timeout_ms: int | None = None


class DumpedGroup(NamedTuple):
    name: str
    desc: str | None
    ranks: str | None
    """As dumped, "[0, 1]": a string costs less than a list of 100,000 ranks in each of 100,000 dumps."""
    group_id: int | None
    last_enqueued: int | None
    last_completed: int | None


class Dump(Event, frozen=True):
    """One rank's flight recorder: its groups, and the newest entries, oldest first."""

    groups: tuple[DumpedGroup, ...]
    entries: tuple[Entry, ...]
    omitted: int = 0
    overran: bool = False
    """The CPU ran so far past the stuck call that the ring has lost it."""


class LoaderPass(NamedTuple):
    """One pass over a DataLoader."""

    site: int
    """Equal for passes that begin at one place of the program."""
    number: int
    """Among those of its site, from 1."""
    batches: int
    length: int | None
    """If the job asked for it."""
    spent: bool
    open: bool
    """Its loop has not ended."""
    frames: tuple[Frame, ...]


class Caught(NamedTuple):
    exception: str
    frames: tuple[Frame, ...]
    """From the program's start to where it was raised."""
    depth: int
    """Of the handler's frame among those."""
    handler_line: int
    times: int


class Record(Event, frozen=True):
    """What `run` recorded of a rank. `kind` is "waiting", "busy", "failed" or "left"."""

    kind: str
    started: str
    version: str
    waited_s: float
    exception: str | None
    frames: tuple[Frame, ...]
    passes: tuple[LoaderPass, ...]
    caught: tuple[Caught, ...]
    backend: str | None


class Piece(Event, frozen=True):
    """One line of a multi-line record. The assembler joins these, and none leaves the parsing stage."""

    kind: str
    file: str | None = None
    line_number: int | None = None
    function: str | None = None
    signal: str | None = None
    rank: int | None = None
    local_rank: int | None = None
    host: str | None = None
    pid: int | None = None
    exit_code: int | None = None
