"""What is known to belong to each global rank: its pid, its host, its file and its place on a node."""

import functools
from collections import defaultdict

from ...events import Speaker
from ...reading import MAX_RANKS, InputError
from .names import short_host


class Ties:
    def __init__(self) -> None:
        self.by_process: dict[tuple[str | None, int], int] = {}
        self.hosts: dict[int, str] = {}
        self.file_ranks: dict[str, int] = {}
        self.tee_files: set[str] = set()
        """Those in which `[rank3]:` is torchrun's tee, and so gives a local rank."""
        self.folders: dict[str, tuple[str, int]] = {}
        """For a file in torchrun's log folder, that folder and the local rank."""
        self.offsets: dict[object, set[int]] = defaultdict(set)
        """Each node's first rank. There are several where the lines of nodes cannot be told apart."""
        self.launched_on: dict[int, set[object]] = defaultdict(set)
        """The nodes whose launchers name each pid."""
        self.lowest_in_file: dict[str, int] = {}
        self.highest, self.lowest = -1, MAX_RANKS
        self._by_pid: dict[int, int | None] = {}
        """None where several ranks have the pid."""
        self._by_pid_in_file: dict[str, dict[int, int | None]] = defaultdict(dict)

    def add(
        self, file: str, speaker: Speaker, rank: int, local_rank: int | None, host: str | None, pid: int | None
    ) -> None:
        if rank >= MAX_RANKS:
            raise InputError(f"{file}: names rank {rank:,}; the limit is {MAX_RANKS:,} ranks")
        if rank > self.highest:
            self.highest = rank
        if rank < self.lowest:
            self.lowest = rank
        if host:
            self.hosts[rank] = short_host(host) or host
        if pid is not None:
            self._add_pid(file, rank, host, pid)
        if local_rank is not None:
            self.offsets[self.node(file, speaker)].add(rank - local_rank)
            self.lowest_in_file[file] = min(self.lowest_in_file.get(file, rank), rank - local_rank)

    def _add_pid(self, file: str, rank: int, host: str | None, pid: int) -> None:
        self.by_process[short_host(host), pid] = rank
        for ranks in (self._by_pid, self._by_pid_in_file[file]):
            if ranks.setdefault(pid, rank) != rank:
                ranks[pid] = None

    def corrected(self, file: str, speaker: Speaker) -> Speaker:
        if file in self.tee_files and speaker.role is None and speaker.rank is not None:
            return speaker._replace(rank=None, local_rank=speaker.rank)
        if file in self.folders:
            return speaker._replace(local_rank=self.folders[file][1])
        return speaker

    def node(self, file: str, speaker: Speaker) -> object:
        """Lines of one node share a log folder, or a file and its wrappers."""
        if file in self.folders:
            return self.folders[file][0]
        return file, speaker.task, speaker.mpi_rank, short_host(speaker.host) if speaker.pid is None else None

    def of_process(self, file: str, host: str | None, pid: int) -> int | None:
        """Containers number their processes alike, so a pid without its host may be that of any node's process."""
        if host is not None:
            if (rank := self.by_process.get((short_host(host), pid))) is not None:
                return rank
            if (None, pid) not in self.by_process:
                return None
        if pid in (in_file := self._by_pid_in_file[file]):
            return in_file[pid]
        return self._by_pid.get(pid) if len(self.launched_on.get(pid, ())) <= 1 and not self._pids_repeat else None

    @functools.cached_property
    def _pids_repeat(self) -> bool:
        return 4 * sum(rank is None for rank in self._by_pid.values()) > len(self._by_pid)
