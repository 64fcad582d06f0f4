"""The process groups of a job."""

from dataclasses import dataclass, field


@dataclass(eq=False)
class Group:
    guid: int  # every rank counts every new_group
    local_id: int  # a rank counts only the groups it is in, so siblings share this
    desc: str
    ranks: range
    arrived: dict = field(default_factory=dict)  # rank -> the work at the head of its stream

    def index(self, rank):
        return self.ranks.index(rank)


def groups_by_rank(spec):
    """For each rank, its groups by role. Tensor ranks are adjacent and pipeline stages furthest apart."""
    world = Group(0, 0, "default_pg", range(spec.world))
    groups = [{"world": world} for _ in world.ranks]
    if spec.layout != "3d":
        return groups
    stage = spec.world // spec.pipeline
    families = {
        "dp": [
            range(first + offset, first + stage, spec.tensor)
            for first in range(0, spec.world, stage)
            for offset in range(spec.tensor)
        ],
        "tp": [range(first, first + spec.tensor) for first in range(0, spec.world, spec.tensor)],
        "pp": [range(first, spec.world, stage) for first in range(stage)] if spec.pipeline > 1 else [],
    }
    guid = 0
    for local_id, (role, family) in enumerate(families.items(), 1):
        for ranks in family:
            guid += 1
            group = Group(guid, local_id, f"mesh_{role}", ranks)
            for rank in ranks:
                groups[rank][role] = group
    return groups
