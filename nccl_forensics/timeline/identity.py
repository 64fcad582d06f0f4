"""From identities as printed to global ranks.

A local, task or communicator rank counts only where some line ties it to a global one.
"""

import functools
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from operator import attrgetter, itemgetter

from ..events import (
    NOBODY,
    STREAM,
    Communicator,
    Dump,
    Event,
    Exit,
    Fault,
    Identity,
    Notice,
    Speaker,
    Stopped,
    StuckWork,
)
from ..reading import MAX_RANKS, InputError
from .loose_ranks import ranks_in_names
from .runs import Segment

_LOG_FOLDER = re.compile(r"(.*?)/?attempt_\d+/(\d{1,4})/[^/]+$")
_SPEAKER, _ROLE, _STREAM = attrgetter("speaker"), attrgetter("role"), itemgetter(STREAM)
_GATHERS = ("ALLGATHER", "_ALLGATHER_BASE")
_ADDRESS = re.compile(r"[\d.]+$|.*:")
_HOST_RANKS = re.compile(r"'([\w.-]+)': \[([\d, ]+)\]")


@dataclass(frozen=True)
class Layout:
    """What the user says about the job."""

    world_size: int | None = None
    ranks_per_node: int | None = None


@functools.lru_cache(4096)
def short_host(host: str | None) -> str | None:
    return host if host is None or _ADDRESS.match(host) else host.partition(".")[0]


def expand_tasks(text: str) -> list[int]:
    ranges = [[int(number) for number in part.split("-")] for part in text.split(",")]
    return [task for each in ranges for task in range(each[0], min(each[-1], each[0] + 4096) + 1)]


def _group_size(work: StuckWork) -> int:
    """A gather's output is its input times the size of its group. Other work gives 0."""
    if work.op in _GATHERS and work.numel_in and work.numel_out and work.numel_out % work.numel_in == 0:
        return work.numel_out // work.numel_in
    return 0


class Identities:
    def __init__(self, segments: list[Segment], layout: Layout) -> None:
        self.by_process: dict[tuple[str | None, int], int] = {}
        self.hosts: dict[int, str] = {}
        self.addresses: dict[str, str] = {}
        self.file_ranks: dict[str, int] = {}
        self.assumptions: list[str] = []
        self.filtered = False
        """torchrun's tee with the role "rank" comes with a filter that shows one rank to a node."""
        self._tee_files: set[str] = set()
        self._folders: dict[str, tuple[str, int]] = {}
        self._offsets: dict[object, set[int]] = defaultdict(set)
        self._by_pid: dict[int, int | None] = {}
        """None where several ranks have the pid."""
        self._by_pid_in_file: dict[str, dict[int, int | None]] = defaultdict(dict)
        self._launched_on: dict[int, set[object]] = defaultdict(set)
        self._exit_codes: dict[int, int | None] = {}
        self._lowest: dict[str, int] = {}
        self._sizes: list[int] = []
        self._largest_group = 0
        self._highest, self._lowest_seen = -1, MAX_RANKS
        self._workers: dict[tuple[object, int | None], set[int]] = defaultdict(set)
        self._elastic: set[object] = set()
        self._spawn_exits: set[object] = set()
        """Nodes on which one of mp.spawn's children failed. It is not among those that were then signalled."""
        self._task_agrees: set[bool] = set()
        self._has_node_launcher = self._has_wrappers = False
        self._communicators: list[Communicator] = []
        self._spawned = [
            event
            for segment in segments
            for event in segment.events.only(Identity)
            if event.kind == "deepspeed_spawned"
        ]
        self._named = ranks_in_names([segment.digest.file for segment in segments])
        for segment in segments:
            self._learn_file(segment)
        self._settle_world(layout)
        self._learn_communicators()
        self._learn_spawned()
        self._settle_files()

    def _learn_file(self, segment: Segment) -> None:
        file = segment.digest.file
        speakers = set(map(_SPEAKER, segment.events))
        if match := _LOG_FOLDER.match(file):
            self._folders[file] = match[1], int(match[2])
        if "rank" in map(_ROLE, speakers):
            self._tee_files.add(file)
            self.filtered = True
        if file in self._tee_files or file in self._folders:
            speakers = {self.corrected(file, speaker) for speaker in speakers}
        # A process speaks under several heads, which differ only in the group that they name.
        for speaker in dict(zip(map(_STREAM, speakers), speakers, strict=True)).values():
            self._has_wrappers |= speaker.task is not None or speaker.mpi_rank is not None
            if speaker.rank is not None:
                self._learn(file, speaker, speaker.rank, speaker.local_rank, speaker.host, speaker.pid)
                task = speaker.task if speaker.mpi_rank is None else speaker.mpi_rank
                if task is not None and speaker.rank:
                    self._task_agrees.add(task == speaker.rank)
        self._communicators += segment.events.only(Communicator)
        for work in segment.events.only(StuckWork):
            if (size := _group_size(work)) and work.speaker.group == "0":
                self._sizes.append(size)
            elif self._largest_group < size <= MAX_RANKS:
                self._largest_group = size
        launcher = False
        for event in segment.events.only(Exit, Stopped, Identity, Fault, Notice, Dump):
            if isinstance(event, (Exit, Stopped)):
                launcher = True
                self._learn_ending(file, event)
            else:
                self._learn_statement(file, event)
        named = self._named.get(file)
        # "rank0.log" can also be the log of node 0, with the launcher and all its workers.
        if named is not None and not launcher:
            ranks, pids = ({s.rank for s in speakers} - {None}, {s.pid for s in speakers} - {None})
            if ranks <= {named} and len(pids) <= 1:
                self.file_ranks[file] = named
                self._learn(file, NOBODY, named, None, None, None)

    def _learn(
        self, file: str, speaker: Speaker, rank: int, local_rank: int | None, host: str | None, pid: int | None
    ) -> None:
        if rank >= MAX_RANKS:
            raise InputError(f"{file}: names rank {rank:,}; the limit is {MAX_RANKS:,} ranks")
        if rank > self._highest:
            self._highest = rank
        if rank < self._lowest_seen:
            self._lowest_seen = rank
        if host:
            self.hosts[rank] = short_host(host) or host
        if pid is not None:
            self.by_process[short_host(host), pid] = rank
            for ranks in (self._by_pid, self._by_pid_in_file[file]):
                if ranks.setdefault(pid, rank) != rank:
                    ranks[pid] = None
        if local_rank is not None:
            self._offsets[self.node(file, speaker)].add(rank - local_rank)
            self._lowest[file] = min(self._lowest.get(file, rank), rank - local_rank)

    def _learn_ending(self, file: str, event: Exit | Stopped) -> None:
        if isinstance(event, Stopped) or event.launcher in ("torchrun", "summary"):
            self._has_node_launcher = True
            if event.pid is not None:
                node = self.node(file, event.speaker)
                self._workers[node, event.speaker.launcher_pid].add(event.pid)
                self._launched_on[event.pid].add(node)
        if isinstance(event, Exit):
            if event.launcher == "spawn":
                self._spawn_exits.add(self.node(file, event.speaker))
            elif event.launcher in ("torchrun", "summary"):
                self._elastic.add(self.node(file, event.speaker))
            if event.rank is not None:
                self._learn(file, event.speaker, event.rank, event.local_rank, event.host, event.pid)
                self._exit_codes[event.rank] = event.exit_code
            if event.launcher == "srun":
                self._has_wrappers = True
                if event.task_list and "[" not in (event.host or "") and len(expand_tasks(event.task_list)) > 1:
                    self._task_agrees.add(True)

    def _learn_statement(self, file: str, event: Event) -> None:
        if isinstance(event, Dump):
            self._sizes += [group.ranks.count(",") + 1 for group in event.groups if group.name == "0" and group.ranks]
        elif isinstance(event, Notice):
            self._has_node_launcher |= event.kind == "torchrun_started"
        elif isinstance(event, (Identity, Fault)) and event.world_size:
            self._sizes.append(event.world_size)
        if not isinstance(event, Identity):
            return
        if event.rank is not None:
            self._learn(file, event.speaker, event.rank, event.local_rank, event.host, event.pid)
        if event.group_size and (event.speaker.group == "0" or event.speaker.group_id == 0):
            self._sizes.append(event.group_size)
        if event.address and event.speaker.host:
            self.addresses[event.address] = short_host(event.speaker.host) or ""
        for host, text in _HOST_RANKS.findall(event.host_ranks or ""):
            ranks = [int(rank) for rank in re.findall(r"\d{1,6}", text)]
            for local_rank, rank in enumerate(ranks):
                node = Speaker(host=host) if event.speaker.host else event.speaker
                self._learn(file, node, rank, local_rank, None if host == "localhost" else host, None)

    def _settle_world(self, layout: Layout) -> None:
        stated = [size for size in self._sizes if self._highest < size]
        widest = max((each.nranks for each in self._communicators), default=0)
        owners: dict[int, tuple[str | None, int | None]] = {}
        processes, shared = set(), False
        for each in self._communicators:
            processes.add(process := (each.speaker.host, each.speaker.pid))
            shared |= each.nranks == widest and owners.setdefault(each.comm_rank, process) != process
        # The widest communicator is the world if nothing seen lies outside it and no sibling shares its numbers.
        spans_all = widest >= len(processes) and widest > self._highest and not shared
        self.world_size = layout.world_size or max([*stated, widest if spans_all else 0])
        self.world_size_known = self.world_size > max(0, self._highest)
        self.world_communicator = widest if spans_all and widest == self.world_size else None
        spawned = self._spawn_exits - self._elastic
        workers = max((len(pids) + (node in spawned) for (node, _), pids in self._workers.items()), default=0)
        self.ranks_shown = self.world_size if self.world_size_known else max(self._highest + 1, workers, widest)
        """Without the ranks that only a gather's size implies. Nothing says where their output went."""
        if not self.world_size_known:
            self.world_size = max(self.ranks_shown, self._largest_group)
        if self.world_size > MAX_RANKS:
            raise InputError(f"the logs give {self.world_size:,} ranks; the limit is {MAX_RANKS:,}")
        self.ranks_per_node = layout.ranks_per_node
        self._launchers = Counter(node for node, launcher in self._workers if launcher is not None)
        self._one_node = (
            not self._has_wrappers
            and len({*self.hosts.values()}) <= 1
            and max(self._launchers.total(), len({node for node, _ in self._workers})) <= 1
            and {0} >= {offset for offsets in self._offsets.values() for offset in offsets}
            and self.world_size <= (layout.ranks_per_node or 8)
        )
        self._known_one_node = self.world_size_known and self.world_size <= (layout.ranks_per_node or workers)

    def _learn_communicators(self) -> None:
        for each in self._communicators:
            host, pid = each.speaker.host, each.speaker.pid
            in_world = each.nranks == self.world_communicator and each.comm_rank < each.nranks
            if in_world and pid is not None and (short_host(host), pid) not in self.by_process:
                local_rank = self.corrected(each.origin.file, each.speaker).local_rank
                self._learn(each.origin.file, each.speaker, each.comm_rank, local_rank, host, pid)

    def _learn_spawned(self) -> None:
        """DeepSpeed gives each worker's pid with its local rank, and the ranks of each node in another line."""
        one_node = len(self._spawned) == self.world_size == len({event.local_rank for event in self._spawned})
        for event in self._spawned:
            if event.local_rank is not None:
                rank = event.local_rank if one_node else self.of_local(event, event.local_rank)
                if rank is not None:
                    self._learn(event.origin.file, event.speaker, rank, event.local_rank, event.speaker.host, event.pid)

    def _settle_files(self) -> None:
        for file, (folder, local_rank) in self._folders.items():
            if (rank := self._from_local(folder, local_rank)) is not None:
                self.file_ranks[file] = rank

    def corrected(self, file: str, speaker: Speaker) -> Speaker:
        if file in self._tee_files and speaker.role is None and speaker.rank is not None:
            return speaker._replace(rank=None, local_rank=speaker.rank)
        if file in self._folders:
            return speaker._replace(local_rank=self._folders[file][1])
        return speaker

    def node(self, file: str, speaker: Speaker) -> object:
        """Lines of one node share a log folder, or a file and its wrappers."""
        if file in self._folders:
            return self._folders[file][0]
        return file, speaker.task, speaker.mpi_rank, short_host(speaker.host) if speaker.pid is None else None

    def _from_local(self, node: object, local_rank: int) -> int | None:
        offsets = self._offsets.get(node) or ({0} if self._known_one_node else set())
        if not offsets and self._one_node and self._offsets and len({f for f, _ in self._folders.values()}) <= 1:
            offsets = {0}
        return local_rank + next(iter(offsets)) if len(offsets) == 1 and self._launchers[node] <= 1 else None

    def lowest_rank_in(self, file: str) -> int:
        """By the launchers that wrote to this file."""
        return self._lowest.get(file, 0)

    def of_process(self, file: str, host: str | None, pid: int) -> int | None:
        """Containers number their processes alike, so a pid without its host may be that of any node's process."""
        if host is not None:
            if (rank := self.by_process.get((short_host(host), pid))) is not None:
                return rank
            if (None, pid) not in self.by_process:
                return None
        if pid in (in_file := self._by_pid_in_file[file]):
            return in_file[pid]
        return self._by_pid.get(pid) if len(self._launched_on.get(pid, ())) <= 1 and not self._pids_repeat else None

    @functools.cached_property
    def _pids_repeat(self) -> bool:
        return 4 * sum(rank is None for rank in self._by_pid.values()) > len(self._by_pid)

    def contradicts(self, exit: Exit, rank: int) -> bool:
        """Whether a launcher's summary gives this rank another ending."""
        return exit.launcher == "torchrun" and self._exit_codes.get(rank, exit.exit_code) != exit.exit_code

    def of_task(self, task: int, trusted: bool = False) -> int | None:
        agrees = self._task_agrees == {True} or (trusted and not self._task_agrees)
        return task if agrees and not self._has_node_launcher and task < MAX_RANKS else None

    def of_local(self, event: Event, local_rank: int, presume: bool = False) -> int | None:
        """`presume` is for mp.spawn and Lightning, which start one node's processes and never print a global rank."""
        rank = self._from_local(self.node(event.origin.file, event.speaker), local_rank)
        later_node = max(local_rank, 3) < self._lowest_seen <= self._highest
        if rank is None and presume and self._one_node and not later_node and local_rank < MAX_RANKS:
            if not self.assumptions and self._highest < 0:
                self.assumptions.append(
                    "nothing shows a second node, so the launcher's process numbers are read as ranks"
                )
            return local_rank
        return rank

    def of_speaker(self, event: Event) -> int | None:
        speaker, file = event.speaker, event.origin.file
        if speaker.rank is not None and file not in self._tee_files:
            return speaker.rank
        if self._tee_files or self._folders:
            speaker = self.corrected(file, speaker)
        rank = speaker.rank if speaker.rank is not None else self.file_ranks.get(file)
        if rank is None and speaker.pid is not None:
            rank = self.of_process(file, speaker.host, speaker.pid)
        if rank is None and speaker.local_rank is not None:
            rank = self.of_local(event, speaker.local_rank, presume=speaker.role == "spawn")
        if rank is None and speaker.mpi_rank is not None:
            rank = self.of_task(speaker.mpi_rank, trusted=True)
        if rank is None and speaker.task is not None:
            rank = self.of_task(speaker.task)
        return rank
