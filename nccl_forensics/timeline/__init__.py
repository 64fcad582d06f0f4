"""Turns digests into attempts, process identities, groups and per-rank states. It knows no message's wording."""

from .building import build_attempts
from .identity import Layout, short_host
from .model import DEFAULT_GROUP, Attempt, Call, Group, Process, State, Tally
from .ranks import Ranks
from .runs import Job
from .signals import fatal_signal, signal_name, signal_number
from .sites import Site, site_of

__all__ = [
    "DEFAULT_GROUP", "Attempt", "Call", "Group", "Job", "Layout", "Process", "Ranks", "Site", "State", "Tally",
    "build_attempts", "fatal_signal", "short_host", "signal_name", "signal_number", "site_of",
]  # fmt: skip
