"""Answering whose line this is."""

from ...events import Event, Exit, Speaker
from ...reading import MAX_RANKS
from ..runs import Segment
from .names import short_host
from .survey import Survey
from .world import Layout, World

_PRESUMED = "nothing shows a second node, so the launcher's process numbers are read as ranks"


class Identities:
    def __init__(self, segments: list[Segment], layout: Layout) -> None:
        self._survey = survey = Survey(segments)
        self.ties, self.world, self.addresses = survey.ties, World(survey, layout), survey.addresses
        self.assumptions: list[str] = []
        self.filtered = bool(self.ties.tee_files)
        """torchrun's tee with the role "rank" comes with a filter that shows one rank to a node."""
        self._tie_communicators()
        self._tie_spawned()
        self._tie_log_folders()

    def _tie_communicators(self) -> None:
        ties = self.ties
        for each in self._survey.communicators:
            host, pid = each.speaker.host, each.speaker.pid
            in_world = each.nranks == self.world.communicator and each.comm_rank < each.nranks
            if in_world and pid is not None and (short_host(host), pid) not in ties.by_process:
                local_rank = ties.corrected(each.origin.file, each.speaker).local_rank
                ties.add(each.origin.file, each.speaker, each.comm_rank, local_rank, host, pid)

    def _tie_spawned(self) -> None:
        """DeepSpeed gives each worker's pid with its local rank, and the ranks of each node in another line."""
        spawned = self._survey.spawned
        one_node = len(spawned) == self.world.size == len({event.local_rank for event in spawned})
        for event in spawned:
            if event.local_rank is not None:
                rank = event.local_rank if one_node else self.of_local(event, event.local_rank)
                if rank is not None:
                    self.ties.add(
                        event.origin.file, event.speaker, rank, event.local_rank, event.speaker.host, event.pid
                    )

    def _tie_log_folders(self) -> None:
        for file, (folder, local_rank) in self.ties.folders.items():
            if (rank := self._from_local(folder, local_rank)) is not None:
                self.ties.file_ranks[file] = rank

    def _from_local(self, node: object, local_rank: int) -> int | None:
        offsets = self.ties.offsets.get(node) or ({0} if self._starts_at_zero() else set())
        return local_rank + next(iter(offsets)) if len(offsets) == 1 and self.world.launchers[node] <= 1 else None

    def _starts_at_zero(self) -> bool:
        """For a node on which no line has both a local and a global rank."""
        if self.world.is_one_node:
            return True
        ties = self.ties
        return self.world.may_be_one_node and bool(ties.offsets) and len({f for f, _ in ties.folders.values()}) <= 1

    def contradicts(self, exit: Exit, rank: int) -> bool:
        """Whether a launcher's summary gives this rank another ending."""
        return exit.launcher == "torchrun" and self._survey.exit_codes.get(rank, exit.exit_code) != exit.exit_code

    def of_task(self, task: int, trusted: bool = False) -> int | None:
        survey = self._survey
        agrees = survey.task_agrees == {True} or (trusted and not survey.task_agrees)
        return task if agrees and not survey.has_node_launcher and task < MAX_RANKS else None

    def of_local(self, event: Event, local_rank: int, presume: bool = False) -> int | None:
        """`presume` is for mp.spawn and Lightning, which start one node's processes and never print a global rank."""
        rank = self._from_local(self.ties.node(event.origin.file, event.speaker), local_rank)
        if rank is not None or not presume or not self._may_be_global(local_rank):
            return rank
        if not self.assumptions and self.ties.highest < 0:
            self.assumptions.append(_PRESUMED)
        return local_rank

    def _may_be_global(self, local_rank: int) -> bool:
        later_node = max(local_rank, 3) < self.ties.lowest <= self.ties.highest
        return self.world.may_be_one_node and not later_node and local_rank < MAX_RANKS

    def of_speaker(self, event: Event) -> int | None:
        speaker, file, ties = event.speaker, event.origin.file, self.ties
        if speaker.rank is not None and file not in ties.tee_files:
            return speaker.rank
        if ties.tee_files or ties.folders:
            speaker = ties.corrected(file, speaker)
        rank = speaker.rank if speaker.rank is not None else ties.file_ranks.get(file)
        if rank is None and speaker.pid is not None:
            rank = ties.of_process(file, speaker.host, speaker.pid)
        return self._of_wrappers(event, speaker) if rank is None else rank

    def _of_wrappers(self, event: Event, speaker: Speaker) -> int | None:
        rank = None
        if speaker.local_rank is not None:
            rank = self.of_local(event, speaker.local_rank, presume=speaker.role == "spawn")
        if rank is None and speaker.mpi_rank is not None:
            rank = self.of_task(speaker.mpi_rank, trusted=True)
        if rank is None and speaker.task is not None:
            rank = self.of_task(speaker.task)
        return rank
