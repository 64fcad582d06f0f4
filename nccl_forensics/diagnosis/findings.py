"""What is decided about an attempt. A finding holds no sentence: `wording` makes those."""

from dataclasses import dataclass, field
from enum import Enum, IntEnum, auto
from typing import Literal

from ..timeline import Process

Action = Literal["fix_code", "fix_setup", "raise_timeout", "retry", "exclude_and_retry", "collect_more", "none"]
Outcome = Literal["completed", "failed", "unfinished", "unknown"]


class Cause(Enum):
    """The values are the public ids."""

    UNEVEN_DATASET = "uneven_dataset"
    RANK0_ONLY_BARRIER = "rank0_only_barrier"
    EVALUATE_EXCEPTION = "evaluate_exception"
    CONDITIONAL_COLLECTIVE = "conditional_collective"
    CUDA_ERROR = "cuda_error"
    DEVICE_ASSIGNMENT = "device_assignment"
    DIVERGENT_GRAPH = "divergent_graph"
    EARLY_EXIT = "early_exit"
    EXTERNAL_KILL = "external_kill"
    GPU_HARDWARE = "gpu_hardware"
    GPU_OUT_OF_MEMORY = "gpu_out_of_memory"
    HOST_OUT_OF_MEMORY = "host_out_of_memory"
    NETWORK_FAULT = "network_fault"
    NO_FAILURE = "no_failure"
    NODE_FAILURE = "node_failure"
    PROCESS_CRASH = "process_crash"
    RANK_EXCEPTION = "rank_exception"
    RENDEZVOUS_FAILURE = "rendezvous_failure"
    SHAPE_MISMATCH = "shape_mismatch"
    SLOW_RANK = "slow_rank"
    TRANSPORT_SETUP = "transport_setup"
    UNDETERMINED = "undetermined"


class Confidence(IntEnum):
    LOW = auto()
    MEDIUM = auto()
    HIGH = auto()


class Claim(IntEnum):
    """Which finding becomes the verdict: the first of these."""

    OWN_ERROR = auto()
    """Whatever ranks waited for, they waited because of it."""
    KILL = auto()
    EXPLAINED_HANG = auto()
    HINT = auto()
    OPEN_HANG = auto()
    LAST_RESORT = auto()
    ENDING = auto()
    ALTERNATIVE = auto()


@dataclass(eq=False, kw_only=True)
class Finding:
    cause: Cause
    claim: Claim
    action: Action
    confidence: Confidence = Confidence.LOW
    outcome: Outcome = "failed"
    culprits: list[Process] = field(default_factory=list)
    suspects: list[Process] = field(default_factory=list)
    all_ranks: bool = False
    bad_hosts: list[str] = field(default_factory=list)
    """Only with evidence against a host's hardware or network."""
    kind: str | None = None
    """The variety of this cause, where the advice depends on it."""
