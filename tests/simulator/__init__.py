"""Training jobs whose fault is known by construction. Nothing here imports the analyzer.

    job = simulate(Spec(fault="slow_rank", rank=5, world=16, torch="2.6"))
    job.write(folder)

A program (`programs`) runs on the engine (`engine`) until nothing can move. Watchdogs and launchers then end the job
(`ending`), in the words of one torch release (`messages`, `torchrun`, `dumps`). `output` writes the script's own lines
and bars.
"""

from tests.simulator.job import Job, simulate
from tests.simulator.spec import CAUSES, FAULTS, RELEASES, Spec, random_spec

__all__ = ["CAUSES", "FAULTS", "RELEASES", "Job", "Spec", "random_spec", "simulate"]
