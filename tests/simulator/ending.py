"""What happens once nothing moves: watchdogs fire, dumps are asked for, and each launcher kills what is left."""

import heapq
import itertools
from collections import defaultdict
from typing import NamedTuple

from tests.simulator import torchrun
from tests.simulator.messages import Voice, wall_clock, watched
from tests.simulator.programs import traceback_text


class Record(NamedTuple):
    """One write to a log, which may hold several lines."""

    moment: float
    node: int
    rank: int | None  # None for the launcher
    text: str
    end: str = "\n"  # an open bar has none, so whatever is written next begins in mid-line

    @property
    def written(self):
        return self.text + self.end


class Ending:
    def __init__(self, spec, processes, groups, draw):
        self.spec, self.processes, self.groups, self.draw = spec, processes, groups, draw
        self.voices = [Voice(spec, process) for process in processes]
        self.records = []
        self.exit_codes = {}
        self.timed_out = {}  # rank -> the first work that its watchdog reported
        self.failed_groups = defaultdict(set)
        self.dumped = set()
        self.last_signaller = None
        self.closing_nodes = set()
        self.was_killed = False
        self.agenda, self.order = [], itertools.count()

    def run(self):
        for process in self.processes:
            if process.stop and process.stop.how != "stuck":
                self.at(max(process.clock, process.gpu_clock) + 0.05, self.leave, process.rank)
            self.arm_watchdogs(process)
        if self.spec.killed:
            self.at(max(process.clock for process in self.processes) + self.spec.silence, self.kill, None)
        while self.agenda:
            moment, _, action, rank, details = heapq.heappop(self.agenda)
            if rank not in self.exit_codes:
                action(moment, rank, *details)

    def at(self, moment, action, rank, *details):
        """Plans something that a rank does if it is still alive, or that a launcher does if the rank is None."""
        heapq.heappush(self.agenda, (moment, next(self.order), action, rank, details))

    def write(self, moment, rank, text):
        self.records.append(Record(moment, rank // self.spec.per_node, rank, text))

    def log(self, moment, rank, *texts, level="E"):
        for text in texts:
            self.write(moment, rank, self.voices[rank].glog(moment, text, level))

    def arm_watchdogs(self, process):
        """Each group has its own watchdog, and its clock starts when the CPU creates the work."""
        pending = defaultdict(list)
        for work in process.stream:
            if watched(self.spec, work):
                pending[work.call.group].append(work)
        poll = 10 if not self.spec.since("2.1") else 1 if not self.spec.since("2.4") else 0.1
        for works in pending.values():
            moment = works[0].created + self.spec.timeout + self.draw.uniform(0, poll)
            self.at(moment, self.time_out, process.rank, works)

    def time_out(self, moment, rank, works):
        if works[0].call.group in self.failed_groups[rank]:
            return
        voice = self.voices[rank]
        self.timed_out.setdefault(rank, works[0])
        overdue = works[:1] if self.spec.since("2.1") else [w for w in works if w.created + self.spec.timeout <= moment]
        errors = [voice.timeout(moment, work) for work in overdue]
        self.log(moment, rank, *errors)
        self.fail(moment, rank, works[0], errors[0])

    def lose_peer(self, moment, rank, peer):
        work = self.processes[rank].stream[0]
        if work.call.group in self.failed_groups[rank]:
            return
        error = self.voices[rank].remote_error(peer)
        if self.spec.since("2.6"):
            self.log(moment, rank, self.voices[rank].async_error(work, error))
        self.fail(moment, rank, work, error)

    def fail(self, moment, rank, work, error):
        spec = self.spec
        self.failed_groups[rank].add(work.call.group)
        self.log(moment, rank, *self.voices[rank].status(work))
        if spec.records:
            if self.last_signaller is None:
                for process in self.processes:
                    self.at(moment + self.draw.uniform(0.01, 1.2), self.hear_signal, process.rank)
            self.last_signaller = rank
        linger = 61 if spec.since("2.11") else 0.2 if not spec.records else 2 if spec.since("2.6") else 600
        self.at(moment + linger + self.draw.uniform(0, 0.6), self.abort, rank, work, error)

    def hear_signal(self, moment, rank):
        sender = rank if self.failed_groups[rank] else self.last_signaller
        self.log(moment, rank, *self.voices[rank].dump_signal(self.groups[rank]["world"], sender))
        self.dumped.add(rank)
        if self.spec.since("2.6"):
            self.at(moment + 480, self.give_up, rank)

    def give_up(self, moment, rank):
        self.log(moment, rank, self.voices[rank].monitor_abort(self.groups[rank]["world"]), level="F")
        self.exit(moment, rank, -6)

    def abort(self, moment, rank, work, error):
        for text in self.voices[rank].teardown(moment, work, error):
            self.write(moment, rank, text)
        # Writing a core takes a while, in which other watchdogs can fire.
        self.at(moment + self.draw.uniform(0.02, 0.4), self.exit, rank, -6)

    def leave(self, moment, rank):
        stop, voice = self.processes[rank].stop, self.voices[rank]
        if stop.how == "raised":
            self.write(moment, rank, voice.python(traceback_text(stop.frames, stop.error)))
        if stop.how in ("raised", "exited") and self.spec.since("2.4") and rank % self.spec.per_node == 0:
            self.log(moment + 0.3, rank, voice.not_destroyed(), level="W")
        self.exit(moment + 0.4, rank, {"raised": 1, "crashed": -11}.get(stop.how, 0))

    def exit(self, moment, rank, code):
        self.exit_codes[rank] = code
        if self.spec.sockets:
            self.close_sockets(moment, rank)
        node = rank // self.spec.per_node
        if code and node not in self.closing_nodes:
            self.closing_nodes.add(node)
            self.at(moment + self.draw.uniform(0, 0.1 if self.spec.since("2.4") else 5), self.close_node, None, node)

    def close_sockets(self, moment, rank):
        for group in self.groups[rank].values():
            neighbour = self.processes[group.ranks[(group.index(rank) + 1) % len(group.ranks)]]
            if neighbour.stream and neighbour.stream[0].call.group is group and watched(self.spec, neighbour.stream[0]):
                noticed = max(moment, neighbour.stream[0].created) + self.draw.uniform(0.05, 1)
                self.at(noticed, self.lose_peer, neighbour.rank, rank)

    def kill(self, moment, _):
        """SIGTERM reaches every launcher that is left. Python's default action for it prints nothing."""
        spec = self.spec
        alive = [rank for rank in range(spec.world) if rank not in self.exit_codes]
        self.was_killed = bool(alive)
        if alive and spec.killed == "time_limit":
            when = wall_clock(moment, "%Y-%m-%dT%H:%M:%S")
            notice = f"slurmstepd: error: *** JOB 5170 ON {spec.host(0)} CANCELLED AT {when} DUE TO TIME LIMIT ***"
            self.records.append(Record(moment, 0, None, notice))
        for node, ranks in itertools.groupby(alive, lambda rank: rank // spec.per_node):
            for text in torchrun.signalled(spec, moment, node, ranks):
                self.records.append(Record(moment, node, None, text))
        self.exit_codes |= dict.fromkeys(alive, -15)

    def close_node(self, moment, _, node):
        ranks = self.spec.ranks_of(node)
        failed = {rank: self.exit_codes[rank] for rank in ranks if self.exit_codes.get(rank)}
        alive = [rank for rank in ranks if rank not in self.exit_codes]
        for rank in alive:
            self.records.append(Record(moment, node, None, torchrun.closing(self.spec, moment, rank)))
            self.exit(moment, rank, -15)
        self.records.append(Record(moment + 0.5, node, None, torchrun.summary(self.spec, moment + 0.5, failed, alive)))
