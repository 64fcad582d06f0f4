"""Writes sample_logs/simulated_*: `python -m tests.simulator.samples sample_logs`."""

import sys
from pathlib import Path

from tests.simulator import Spec, simulate

SAMPLES = {
    "simulated_uneven_torch21": Spec(fault="uneven_dataset", rank=2, torch="2.1", timeout=1800, log_every=2, seed=1),
    "simulated_rank0_barrier_torch24": Spec(fault="rank0_barrier", torch="2.4", progress="rank0"),
    "simulated_evaluation_torch113": Spec(
        fault="evaluation_raised",
        rank=5,
        world=8,
        per_node=4,
        torch="1.13",
        files="node",
        progress="rank0",
        timeout=1800,
    ),
    "simulated_3d_torch26": Spec(
        fault="slow_rank", rank=5, step=1, layout="3d", world=8, torch="2.6", progress="rank0", dumps=True
    ),
}

if __name__ == "__main__":
    for name, spec in SAMPLES.items():
        simulate(spec).write(Path(sys.argv[1]) / name)
