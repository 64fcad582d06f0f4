"""Runs every rank's program until all have ended or nothing can move.

A CPU hands work to its GPU and goes on. A GPU runs its work in order. A collective ends once it is at the head of
every member's stream: NCCL pairs by order alone and never sees a sequence number or a call site.
"""

from collections import Counter, deque
from dataclasses import dataclass
from typing import NamedTuple

from tests.simulator.layouts import Group

CALL_SECONDS = 0.002
KERNEL_SECONDS = 0.01


class Call(NamedTuple):
    group: Group
    name: str  # as the flight recorder names it
    numel: int  # going in
    frames: tuple = ()  # (function, file, line), innermost first
    peer: int | None = None  # of a send or a receive
    stalls: bool = False  # the link drops it
    connects: bool = False  # the CPU blocks inside NCCL before the watchdog is given the work

    @property
    def numel_out(self):
        if "gather" in self.name:
            return self.numel * len(self.group.ranks)
        return self.numel // len(self.group.ranks) if "scatter" in self.name else self.numel

    @property
    def on_the_wire(self):
        return self.name.removesuffix("_barrier"), self.numel


class Synchronize(NamedTuple):
    """The CPU waits for its GPU, as `.item()` does."""


class Say(NamedTuple):
    text: str
    traceback: str = ""


class Tick(NamedTuple):
    """A tqdm bar opens (with nothing done), moves or closes."""

    label: str
    done: int
    total: int
    unit: str = "it"
    closes: bool = False


class Compute(NamedTuple):
    seconds: float


class Stop(NamedTuple):
    how: str  # finished, exited, raised, crashed or stuck
    error: str = ""
    frames: tuple = ()


@dataclass(slots=True, eq=False)
class Work:
    call: Call
    collectives: int  # the group's two counters, after this call
    transfers: int
    created: float
    completed: float | None = None


class Process:
    def __init__(self, rank, program, clock):
        self.rank, self.program, self.clock = rank, program, clock
        self.gpu_clock = clock
        self.history, self.stream, self.said = [], deque(), []
        self.counters = Counter()
        self.synchronizing = False
        self.stop = None


class Engine:
    def __init__(self, processes):
        self.processes = processes
        self.runnable = deque(processes)
        self.new_heads = deque()

    def run(self):
        while self.runnable or self.new_heads:
            if self.new_heads:
                self._start(self.new_heads.popleft())
            else:
                self._resume(self.runnable.popleft())

    def _resume(self, process):
        for action in process.program:
            process.clock += CALL_SECONDS
            if isinstance(action, Call):
                self._enqueue(process, action)
            elif isinstance(action, Compute):
                process.clock += action.seconds
            elif isinstance(action, Say | Tick):
                process.said.append((process.clock, action))
            elif isinstance(action, Stop):
                process.stop = action
                return
            elif process.stream:
                process.synchronizing = True
                return

    def _enqueue(self, process, call):
        counters, guid = process.counters, call.group.guid
        counters[guid, call.peer is not None] += 1
        work = Work(call, counters[guid, False], counters[guid, True], process.clock)
        process.history.append(work)
        process.stream.append(work)
        if len(process.stream) == 1:
            self.new_heads.append(process)

    def _start(self, process):
        call = process.stream[0].call
        arrived = call.group.arrived
        arrived[process.rank] = call
        if call.peer is not None:
            other = arrived.get(call.peer)
            if other and other.peer == process.rank and other.name != call.name:
                self._complete(call.group, (process.rank, call.peer))
        elif len(arrived) == len(call.group.ranks) and all(
            other.on_the_wire == call.on_the_wire and not other.stalls for other in arrived.values()
        ):
            self._complete(call.group, call.group.ranks)

    def _complete(self, group, ranks):
        members = [self.processes[rank] for rank in ranks]
        now = max(max(member.gpu_clock, member.stream[0].created) for member in members) + KERNEL_SECONDS
        for member in members:
            del group.arrived[member.rank]
            member.stream.popleft().completed = member.gpu_clock = now
            if member.stream:
                self.new_heads.append(member)
            elif member.synchronizing:
                member.synchronizing, member.clock = False, max(member.clock, now)
                self.runnable.append(member)
