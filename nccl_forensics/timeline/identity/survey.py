"""Gathering from an attempt's lines all that they say about its ranks, its launchers and its size."""

import re
from collections import defaultdict
from operator import attrgetter, itemgetter

from ...events import (
    NOBODY,
    STREAM,
    Communicator,
    Dump,
    EventList,
    Exit,
    Fault,
    Identity,
    Notice,
    Speaker,
    Stopped,
    StuckWork,
)
from ...reading import MAX_RANKS
from ..runs import Segment
from .loose_ranks import ranks_in_names
from .names import expand_tasks, short_host
from .ties import Ties

_LOG_FOLDER = re.compile(r"(.*?)/?attempt_\d+/(\d{1,4})/[^/]+$")
_SPEAKER, _ROLE, _STREAM = attrgetter("speaker"), attrgetter("role"), itemgetter(STREAM)
_GATHERS = ("ALLGATHER", "_ALLGATHER_BASE")
_HOST_RANKS = re.compile(r"'([\w.-]+)': \[([\d, ]+)\]")


class Survey:
    def __init__(self, segments: list[Segment]) -> None:
        self.ties = Ties()
        self.addresses: dict[str, str] = {}
        self.sizes: list[int] = []
        """Every statement of the world's size."""
        self.largest_group = 0
        self.communicators: list[Communicator] = []
        self.spawned: list[Identity] = []
        self.exit_codes: dict[int, int | None] = {}
        self.workers: dict[tuple[object, int | None], set[int]] = defaultdict(set)
        """The pids that each launcher names, by its node and its own pid."""
        self.task_agrees: set[bool] = set()
        """Whether a task's number was its rank, for each line that has both."""
        self.has_node_launcher = self.has_wrappers = False
        self._reporting: dict[str, set[object]] = defaultdict(set)
        """The nodes on which each kind of launcher reports an exit."""
        named = ranks_in_names([segment.digest.file for segment in segments])
        for segment in segments:
            self._read_file(segment.digest.file, segment.events, named.get(segment.digest.file))

    @property
    def largest_node(self) -> int:
        """The child of mp.spawn that failed is not among those that were then signalled."""
        spawned = self._reporting["spawn"] - self._reporting["torchrun"] - self._reporting["summary"]
        return max((len(pids) + (node in spawned) for (node, _), pids in self.workers.items()), default=0)

    def _read_file(self, file: str, events: EventList, named: int | None) -> None:
        speakers = self._speakers(file, events)
        # A process speaks under several heads, which differ only in the group that they name.
        for speaker in dict(zip(map(_STREAM, speakers), speakers, strict=True)).values():
            self._read_speaker(file, speaker)
        self.communicators += events.only(Communicator)
        self._read_gathers(events.only(StuckWork))
        for event in events.only(Exit, Stopped, Identity, Fault, Notice, Dump):
            self._read_statement(file, event)
        # "rank0.log" can also be the log of node 0, with the launcher and all its workers.
        if named is not None and events.types.isdisjoint((Exit, Stopped)) and _are_one_rank(speakers, named):
            self.ties.file_ranks[file] = named
            self.ties.add(file, NOBODY, named, None, None, None)

    def _speakers(self, file: str, events: EventList) -> set[Speaker]:
        ties, speakers = self.ties, set(map(_SPEAKER, events))
        if match := _LOG_FOLDER.match(file):
            ties.folders[file] = match[1], int(match[2])
        if "rank" in map(_ROLE, speakers):
            ties.tee_files.add(file)
        if file in ties.tee_files or file in ties.folders:
            return {ties.corrected(file, speaker) for speaker in speakers}
        return speakers

    def _read_speaker(self, file: str, speaker: Speaker) -> None:
        task = speaker.task if speaker.mpi_rank is None else speaker.mpi_rank
        self.has_wrappers |= task is not None
        if speaker.rank is not None:
            self.ties.add(file, speaker, speaker.rank, speaker.local_rank, speaker.host, speaker.pid)
            if task is not None and speaker.rank:
                self.task_agrees.add(task == speaker.rank)

    def _read_gathers(self, works: list[StuckWork]) -> None:
        for work in works:
            if (size := _group_size(work)) and work.speaker.group == "0":
                self.sizes.append(size)
            elif self.largest_group < size <= MAX_RANKS:
                self.largest_group = size

    def _read_statement(self, file: str, event: object) -> None:
        match event:
            case Stopped():
                self._read_worker(file, event)
            case Exit():
                self._read_exit(file, event)
            case Identity():
                self._read_sizes(event)
                self._read_identity(file, event)
            case Dump():
                self.sizes += _world_sizes(event)
            case Notice(kind="torchrun_started"):
                self.has_node_launcher = True
            case Fault(world_size=int(size)) if size:
                self.sizes.append(size)

    def _read_worker(self, file: str, event: Exit | Stopped) -> None:
        self.has_node_launcher = True
        if event.pid is not None:
            node = self.ties.node(file, event.speaker)
            self.workers[node, event.speaker.launcher_pid].add(event.pid)
            self.ties.launched_on[event.pid].add(node)

    def _read_exit(self, file: str, exit: Exit) -> None:
        self._reporting[exit.launcher].add(self.ties.node(file, exit.speaker))
        if exit.launcher in ("torchrun", "summary"):
            self._read_worker(file, exit)
        if exit.rank is not None:
            self.ties.add(file, exit.speaker, exit.rank, exit.local_rank, exit.host, exit.pid)
            self.exit_codes[exit.rank] = exit.exit_code
        if exit.launcher == "srun":
            self.has_wrappers = True
            if _names_several_tasks_of_a_host(exit):
                self.task_agrees.add(True)

    def _read_sizes(self, event: Identity) -> None:
        if event.world_size:
            self.sizes.append(event.world_size)
        if event.group_size and (event.speaker.group == "0" or event.speaker.group_id == 0):
            self.sizes.append(event.group_size)

    def _read_identity(self, file: str, event: Identity) -> None:
        if event.rank is not None:
            self.ties.add(file, event.speaker, event.rank, event.local_rank, event.host, event.pid)
        if event.address and event.speaker.host:
            self.addresses[event.address] = short_host(event.speaker.host) or ""
        if event.kind == "deepspeed_spawned":
            self.spawned.append(event)
        if event.host_ranks:
            self._read_host_table(file, event.speaker, event.host_ranks)

    def _read_host_table(self, file: str, speaker: Speaker, table: str) -> None:
        for host, ranks in _HOST_RANKS.findall(table):
            node = Speaker(host=host) if speaker.host else speaker
            for local_rank, rank in enumerate(re.findall(r"\d{1,6}", ranks)):
                self.ties.add(file, node, int(rank), local_rank, None if host == "localhost" else host, None)


def _are_one_rank(speakers: set[Speaker], rank: int) -> bool:
    return {each.rank for each in speakers} <= {rank, None} and len({each.pid for each in speakers} - {None}) <= 1


def _names_several_tasks_of_a_host(exit: Exit) -> bool:
    """Such tasks are ranks, because a launcher runs once on a node."""
    return exit.task_list is not None and "[" not in (exit.host or "") and len(expand_tasks(exit.task_list)) > 1


def _world_sizes(dump: Dump) -> list[int]:
    return [group.ranks.count(",") + 1 for group in dump.groups if group.name == "0" and group.ranks]


def _group_size(work: StuckWork) -> int:
    """A gather's output is its input times the size of its group. Other work gives 0."""
    if work.op in _GATHERS and work.numel_in and work.numel_out and work.numel_out % work.numel_in == 0:
        return work.numel_out // work.numel_in
    return 0
