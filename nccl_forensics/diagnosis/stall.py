"""A stall: who waited, for whom, and how sure that is. `who.py` finds it, and the causes explain it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ..events import Dump, Event
from ..timeline import Attempt, Call, Group, Process
from .findings import HEDGE, Evidence, Finding, Location, cite
from .wording import call_in_words, place, verb, who

_GRADIENT_ELEMENTS = 256
_SCALAR_ELEMENTS = 16
_RNG_STATE_BYTES = 5056
"""Accelerate broadcasts the CPU generator's state when a data loader starts a new pass."""


class Link(NamedTuple):
    """One step of a chain of waits."""

    waiters: list[Process]
    group: Group
    call: Call
    awaited: list[Process]


@dataclass
class Stall:
    """`pattern` says how `odd` differs from `rest`:

    absent     they never made the call that the rest wait in
    elsewhere  they made another call in its place
    behind     they made the call and did not finish it, though the rest did
    lone       rank 0 waits in a call that nobody else makes
    cycle      groups wait for one another
    together   every member waits in one call, and `odd` is empty
    partial    some ranks wait, and the logs do not show for whom
    """

    pattern: str
    rest: list[Process]
    odd: list[Process] = field(default_factory=list)
    named: bool = False
    """Whether the evidence singles `odd` out. Otherwise they are only suspects."""
    firm: bool = False
    """Whether it rests on what the odd ranks said, and not on their silence."""
    group: Group | None = None
    rest_call: Call | None = None
    odd_call: Call | None = None
    evidence: list[Evidence] = field(default_factory=list)
    chain: list[Link] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    undecided: bool = False
    """Nothing favours either side, so `odd` are suspects only for a cause that fits no other side."""

    @property
    def subject(self) -> str:
        """For a sentence that accuses."""
        return (who(self.odd) if self.named else "some rank") + HEDGE

    @property
    def odd_is_rank0(self) -> bool:
        return [process.rank for process in self.odd] == [0]

    def finding(
        self,
        cause: str,
        weight: float,
        summary: str,
        evidence: list[Evidence] | None = None,
        against: list[str] | None = None,
        action: str = "fix_code",
        location: Location | None = None,
    ) -> Finding:
        # Whichever side is guilty, only the one that has left the step can have run out of batches.
        ran_out = (
            cause == "uneven_dataset"
            and self.odd_call
            and self.rest_call
            and at_boundary(self.odd_call)
            and in_training_step(self.rest_call)
        )
        culprits, suspects = (self.odd, []) if self.named else ([], self.odd if ran_out or not self.undecided else [])
        quotes = [*self.evidence, *(evidence or [])]
        return Finding(cause, weight, summary, quotes, against or [], culprits, suspects, action, location=location)

    def contrast(self, after_subject: bool = True) -> str:
        """Such as "rank 2 is in a barrier while ranks 0-1 are in the backward pass"."""
        assert self.odd_call and self.rest_call
        odd = f"{who(self.odd)} {verb(self.odd, 'is', 'are')} in {call_in_words(self.odd_call)}"
        if self.named and len(self.odd) == 1 and after_subject:
            odd = f"it is in {call_in_words(self.odd_call)}"
        return f"{odd} while {who(self.rest)} {verb(self.rest, 'is', 'are')} in {call_in_words(self.rest_call)}"


def cite_call(processes: list[Process], call: Call, remark: str = "") -> Evidence:
    note = f"{who(processes)} {verb(processes, 'waits', 'wait')} in {call_in_words(call)}{place(call)}{remark}"
    if isinstance(call.event, Dump):
        return cite(
            call.event, note, f"group {call.group}, #{call.seq_num}: {call.op} {list(call.shape or ())}, pending"
        )
    return cite(call.event, note)


def in_training_step(call: Call) -> bool:
    """DDP's own traffic: a gradient bucket, or the buffer broadcast before a training forward pass."""
    phases = call.site.phases
    if "evaluation" in phases or "saving" in phases or call.is_barrier:
        return False
    if phases & {"backward", "buffer_sync"}:
        return True
    # The autograd thread has no Python frames, so a gradient bucket comes without a call site.
    return call.op == "ALLREDUCE" and not call.frames and (call.numel or 0) >= _GRADIENT_ELEMENTS


def is_sharded(call: Call) -> bool:
    """FSDP's or ZeRO's fetch of parameters or scatter of gradients."""
    flat = call.shape is None or len(call.shape) == 1
    return "sharding" in call.site.phases or (
        call.op in ("_ALLGATHER_BASE", "_REDUCE_SCATTER_BASE") and flat and (call.numel or 0) > _SCALAR_ELEMENTS
    )


def starts_new_pass(call: Call) -> bool:
    return "new_pass" in call.site.phases or (call.op == "BROADCAST" and call.numel == _RNG_STATE_BYTES)


def at_boundary(call: Call) -> bool:
    """A call of the kind that follows a loop: a barrier, a metric, or the start of the next pass."""
    if call.is_barrier or starts_new_pass(call):
        return True
    if call.site.phases & {"backward", "forward"}:
        return False
    small = call.numel is not None and call.numel <= _SCALAR_ELEMENTS
    return (small and call.op in ("ALLREDUCE", "ALLGATHER", "_ALLGATHER_BASE")) or "evaluation" in call.site.phases


def further_in_one_function(call: Call, other: Call) -> int | None:
    """How many lines `call` is below `other`, in the function where their stacks part."""
    for mine, theirs in zip(call.site.user_frames, other.site.user_frames, strict=False):
        if mine.function != theirs.function:
            return None
        if mine.line != theirs.line:
            return mine.line - theirs.line
    return None


def said(attempt: Attempt, processes: list[Process], *activities: str, within: int = 3) -> Event | None:
    """A last line of these ranks that shows one of the activities. Lines without a rank count for rank 0."""
    for process in processes[:64]:
        lines = process.progress
        if process.rank in (0, None) and not lines:
            lines = [line for line in attempt.progress if line.speaker.rank is None]
        if found := next((line for line in reversed(lines[-within:]) if line.activity in activities), None):
            return found
    return None
