"""Runs a spec, and lays out what was printed as files."""

import random
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from tests.simulator import dumps, output
from tests.simulator.ending import Ending, Record
from tests.simulator.engine import Engine, Process
from tests.simulator.layouts import groups_by_rank
from tests.simulator.programs import Script
from tests.simulator.spec import CAUSES, Spec


@dataclass
class Job:
    spec: Spec
    files: dict[str, bytes]
    cause: str
    culprits: list[int]  # every other rank is innocent
    records: dict[str, list[Record]]  # of each log file
    timed_out: dict  # rank -> the first work that its watchdog reported
    exit_codes: dict[int, int]
    pending: dict  # rank -> the work that it enqueued and that never completed, in order
    was_killed: bool  # from outside
    history: dict  # rank -> all the work that it enqueued, in order

    @property
    def culprit_hosts(self):
        return sorted({self.spec.host(rank) for rank in self.culprits})

    def write(self, folder):
        return write_files(self.files, folder)


def write_files(files, folder):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    return folder


def simulate(spec):
    draw = random.Random(spec.seed)
    groups, struck = groups_by_rank(spec), spec.struck
    processes = [
        Process(rank, iter(Script(spec, rank, groups[rank], rank in struck)), spec.start + draw.uniform(0, 0.5))
        for rank in range(spec.world)
    ]
    Engine(processes).run()
    ending = Ending(spec, processes, groups, draw)
    ending.run()
    printed = [record for voice in ending.voices for record in _while_running(spec, voice)]
    records = defaultdict(list)
    for record in sorted(printed + ending.records, key=lambda record: record.moment):
        records[_log_name(spec, record)].append(record)
    files = {name: "".join(record.written for record in log).encode() for name, log in records.items()}
    if spec.dumps:
        files |= {dumps.file_name(spec, rank): dumps.dump(spec, processes[rank]) for rank in sorted(ending.dumped)}
    pending = {process.rank: list(process.stream) for process in processes}
    outcome = ending.timed_out, ending.exit_codes, pending, ending.was_killed
    history = {process.rank: process.history for process in processes}
    return Job(spec, files, CAUSES[spec.fault], sorted(struck), dict(records), *outcome, history)


def _while_running(spec, voice):
    process, node = voice.process, voice.rank // spec.per_node
    for moment, text, end in output.writes(spec, process.said):
        yield Record(moment, node, process.rank, text, end)
    connected = set()
    for work in process.history if spec.nccl_debug else ():
        if work.call.group not in connected:
            connected.add(work.call.group)
            yield Record(work.created, node, process.rank, voice.communicator(work.call.group))
        if spec.nccl_debug == "COLL":
            yield Record(work.created, node, process.rank, voice.collective(work))


def _log_name(spec, record):
    if spec.files == "shared":
        return "job.log"
    if spec.files == "rank" and record.rank is not None:
        return f"rank{record.rank}.log"
    return f"{spec.host(record.node * spec.per_node)}.log"
