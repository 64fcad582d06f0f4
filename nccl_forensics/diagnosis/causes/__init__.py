"""One module to a cause. Each looks at the odd ranks against the rest, and none sees raw text."""

from collections.abc import Callable

from ...timeline import Attempt
from ..findings import Finding
from ..stall import Stall
from . import (
    conditional_collective,
    divergent_graph,
    early_exit,
    evaluate_exception,
    rank0_only_barrier,
    shape_mismatch,
    slow_rank,
    transport_setup,
    undetermined,
    uneven_dataset,
)

STALL_CAUSES: list[Callable[[Attempt, Stall], Finding | None]] = [
    uneven_dataset.judge,
    rank0_only_barrier.judge,
    evaluate_exception.judge,
    conditional_collective.judge,
    divergent_graph.judge,
    shape_mismatch.judge,
    slow_rank.judge,
    early_exit.judge,
    transport_setup.judge,
    undetermined.judge,
]
