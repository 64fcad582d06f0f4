"""How many ranks the job had, and whether they were all on one node."""

from collections import Counter
from dataclasses import dataclass

from ...events import Communicator
from ...reading import MAX_RANKS, InputError
from .survey import Survey

_USUAL_NODE = 8


@dataclass(frozen=True)
class Layout:
    """What the user says about the job."""

    world_size: int | None = None
    ranks_per_node: int | None = None


class World:
    def __init__(self, survey: Survey, layout: Layout) -> None:
        highest, workers = survey.ties.highest, survey.largest_node
        widest = _widest(survey.communicators)
        spanning = widest if _spans_the_world(survey.communicators, widest, highest) else 0
        stated = layout.world_size or _stated_size(survey, spanning)
        self.size_known = stated > max(0, highest)
        self.is_contradicted = bool(layout.world_size) and highest >= stated
        """The user gave a size, and the logs show a rank beyond it."""
        self.communicator = spanning if spanning and spanning == stated else None
        """The size of the communicator that holds every rank, if one does."""
        self.ranks_shown = stated if self.size_known else max(highest + 1, workers, widest)
        """Without the ranks that only a gather's size implies. Nothing says where their output went."""
        self.size = stated if self.size_known else max(self.ranks_shown, survey.largest_group)
        if self.size > MAX_RANKS:
            raise InputError(f"the logs give {self.size:,} ranks; the limit is {MAX_RANKS:,}")
        self.ranks_per_node = layout.ranks_per_node
        self.launchers = _launchers_by_node(survey)
        self.may_be_one_node = self._fits(_USUAL_NODE) and not _shows_several_nodes(survey)
        self.is_one_node = self.size_known and self._fits(workers)

    def _fits(self, node_size: int) -> bool:
        return self.size <= (self.ranks_per_node or node_size)


def _widest(communicators: list[Communicator]) -> int:
    return max((each.nranks for each in communicators), default=0)


def _stated_size(survey: Survey, spanning: int) -> int:
    return max([spanning, *(size for size in survey.sizes if survey.ties.highest < size)])


def _spans_the_world(communicators: list[Communicator], widest: int, highest_rank: int) -> bool:
    """The widest communicator is the world if nothing seen lies outside it and no sibling shares its numbers."""
    owners: dict[int, tuple[str | None, int | None]] = {}
    processes = set()
    for each in communicators:
        processes.add(process := (each.speaker.host, each.speaker.pid))
        if each.nranks == widest and owners.setdefault(each.comm_rank, process) != process:
            return False
    return widest >= len(processes) and widest > highest_rank


def _launchers_by_node(survey: Survey) -> Counter[object]:
    return Counter(node for node, launcher in survey.workers if launcher is not None)


def _shows_several_nodes(survey: Survey) -> bool:
    launchers = max(_launchers_by_node(survey).total(), len({node for node, _ in survey.workers}))
    first_ranks = set[int]().union(*survey.ties.offsets.values())
    return survey.has_wrappers or len({*survey.ties.hosts.values()}) > 1 or launchers > 1 or not first_ranks <= {0}
