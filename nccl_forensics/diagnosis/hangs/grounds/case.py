"""What a ground is tested on."""

from typing import NamedTuple

from ....timeline import DEFAULT_GROUP, Attempt
from ....timeline.facts import Cohort, Completeness
from ..clues import Clue, Seen
from ..standoff import Standoff


class Case(NamedTuple):
    standoff: Standoff
    odd: Cohort
    rest: Cohort
    clues: dict[Clue, Seen]
    """Those that speak for the leading story."""

    @property
    def evidence(self) -> Completeness:
        return self.standoff.evidence

    @property
    def attempt(self) -> Attempt:
        return self.standoff.evidence.attempt

    @property
    def all_heard(self) -> bool:
        group = self.standoff.group
        is_open = self.attempt.losses or (group and group.name != DEFAULT_GROUP and group.members is None)
        return not is_open and len(self.odd) + len(self.rest) == self.group_size

    @property
    def group_size(self) -> int:
        group = self.standoff.group
        return max(group.least_size if group else self.attempt.world_size, sum(map(len, self.standoff.sides)))
