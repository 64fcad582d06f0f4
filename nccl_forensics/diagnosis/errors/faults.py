"""What each kind of fault means."""

from enum import IntEnum, auto
from typing import NamedTuple

from ...events import Fault
from ..findings import Action, Cause


class Tier(IntEnum):
    """Most decisive first. A link's error may only echo a peer's own, and a failed start may echo either."""

    MACHINE = auto()
    OWN = auto()
    LINK = auto()
    JOINING = auto()
    HINT = auto()
    """It competes with the explanations of a hang."""
    LAST_RESORT = auto()


class Meaning(NamedTuple):
    cause: Cause
    tier: Tier
    what: str
    """Completes "rank 3 ..."."""
    action: Action
    names_speaker: bool = True
    certain: bool = True


_SETUP: Action = "fix_setup"
MEANINGS = {
    "gpu_out_of_memory": Meaning(Cause.GPU_OUT_OF_MEMORY, Tier.OWN, "ran out of GPU memory", "fix_code"),
    "cuda_error": Meaning(Cause.CUDA_ERROR, Tier.OWN, "hit a CUDA error", "fix_code"),
    "invalid_device": Meaning(Cause.DEVICE_ASSIGNMENT, Tier.OWN, "asked for a GPU that is not on the node", _SETUP),
    "no_device": Meaning(Cause.DEVICE_ASSIGNMENT, Tier.OWN, "found no free GPU", _SETUP, False),
    "driver_unusable": Meaning(
        Cause.TRANSPORT_SETUP, Tier.OWN, "cannot use its GPUs with this driver set-up", _SETUP, False, False
    ),
    "gpu_hung": Meaning(Cause.GPU_HARDWARE, Tier.OWN, "had a GPU hang", "retry", True, False),
    "reduced_twice": Meaning(
        Cause.DIVERGENT_GRAPH, Tier.OWN, "got a parameter's gradient twice in one step", "fix_code", True, False
    ),
    "checkpoint_failed": Meaning(
        Cause.RANK_EXCEPTION, Tier.OWN, "failed to save or load its part of a checkpoint", "fix_code"
    ),
    "bad_arguments": Meaning(
        Cause.RANK_EXCEPTION, Tier.OWN, "was started with arguments that it rejects", _SETUP, False
    ),
    "script_ended": Meaning(
        Cause.UNDETERMINED, Tier.LAST_RESORT, "failed, and its error is not in these logs", "collect_more", False, False
    ),
    "duplicate_gpu": Meaning(Cause.DEVICE_ASSIGNMENT, Tier.OWN, "found two ranks on one GPU", _SETUP, False),
    "gpu_failed": Meaning(Cause.GPU_HARDWARE, Tier.MACHINE, "lost a GPU to a hardware error", "exclude_and_retry"),
    "xid": Meaning(Cause.GPU_HARDWARE, Tier.MACHINE, "lost a GPU to a hardware error", "exclude_and_retry"),
    "switch_failed": Meaning(Cause.GPU_HARDWARE, Tier.MACHINE, "lost an NVSwitch", "exclude_and_retry"),
    "peer_gpu_failed": Meaning(
        Cause.GPU_HARDWARE, Tier.LINK, "could not reach a peer GPU over NVLink", "retry", False, False
    ),
    "oom_killer": Meaning(
        Cause.HOST_OUT_OF_MEMORY, Tier.MACHINE, "was killed because its host ran out of memory", _SETUP
    ),
    "host_out_of_memory": Meaning(Cause.HOST_OUT_OF_MEMORY, Tier.MACHINE, "ran out of host memory", _SETUP),
    "node_lost": Meaning(Cause.NODE_FAILURE, Tier.MACHINE, "lost a whole node", "exclude_and_retry", False),
    "native_crash": Meaning(
        Cause.PROCESS_CRASH, Tier.OWN, "had a process die of a fatal signal", "collect_more", True, False
    ),
    "unreachable": Meaning(Cause.PROCESS_CRASH, Tier.LINK, "no longer answers NCCL", "collect_more", True, False),
    "unreduced_gradients": Meaning(
        Cause.DIVERGENT_GRAPH, Tier.OWN, "left some parameters out of a backward pass", "fix_code"
    ),
    "outputs_unused": Meaning(
        Cause.DIVERGENT_GRAPH, Tier.OWN, "left an output of its model out of the loss", "fix_code"
    ),
    "static_graph_changed": Meaning(
        Cause.DIVERGENT_GRAPH, Tier.OWN, "changed a graph that was declared static", "fix_code"
    ),
    "inputs_exhausted": Meaning(Cause.UNEVEN_DATASET, Tier.OWN, "ran out of batches first", "fix_code"),
    "loader_timed_out": Meaning(Cause.SLOW_RANK, Tier.OWN, "got no batch from its data loader in time", "fix_code"),
    "stuck_in_kernel": Meaning(
        Cause.SLOW_RANK, Tier.OWN, "was stuck in a driver or a file system", "retry", True, False
    ),
    "unkillable": Meaning(
        Cause.NODE_FAILURE,
        Tier.LAST_RESORT,
        "left a process that SIGKILL could not end",
        "exclude_and_retry",
        False,
        False,
    ),
    "bad_nccl_argument": Meaning(Cause.RANK_EXCEPTION, Tier.OWN, "passed NCCL an invalid argument", "fix_code"),
    "parameter_differs": Meaning(
        Cause.SHAPE_MISMATCH, Tier.OWN, "built a model that differs from rank 0's", "fix_code"
    ),
    "shared_memory_full": Meaning(Cause.TRANSPORT_SETUP, Tier.OWN, "found /dev/shm too small for NCCL", _SETUP, False),
    "loader_shared_memory": Meaning(
        Cause.TRANSPORT_SETUP, Tier.MACHINE, "found /dev/shm too small for its data loader", _SETUP, False, False
    ),
    "memory_not_pinned": Meaning(
        Cause.TRANSPORT_SETUP, Tier.OWN, "could not register memory with the network card", _SETUP, False
    ),
    "no_interface": Meaning(Cause.TRANSPORT_SETUP, Tier.OWN, "found no network interface for NCCL", _SETUP, False),
    "no_gloo_interface": Meaning(Cause.TRANSPORT_SETUP, Tier.OWN, "found no network interface for Gloo", _SETUP, False),
    "nvlink_unusable": Meaning(
        Cause.TRANSPORT_SETUP, Tier.LINK, "could not set up NVLink between its GPUs", _SETUP, False
    ),
    "transport_unusable": Meaning(Cause.TRANSPORT_SETUP, Tier.LINK, "could not set up NCCL's transport", _SETUP, False),
    "connect_failed": Meaning(Cause.TRANSPORT_SETUP, Tier.LINK, "could not connect to a peer", _SETUP, False, False),
    "gloo_unreachable": Meaning(
        Cause.TRANSPORT_SETUP, Tier.LINK, "could not connect to its Gloo peers", _SETUP, False, False
    ),
    "ib_completion": Meaning(Cause.NETWORK_FAULT, Tier.LINK, "saw an InfiniBand transfer fail", "retry", False, False),
    "link_failed": Meaning(
        Cause.NETWORK_FAULT, Tier.LINK, "saw an EFA or libfabric transfer fail", "retry", False, False
    ),
    "queue_failed": Meaning(Cause.NETWORK_FAULT, Tier.LINK, "saw an InfiniBand queue fail", "retry", False, False),
    "socket_timed_out": Meaning(
        Cause.NETWORK_FAULT, Tier.LINK, "got no answer from a peer's host", "retry", False, False
    ),
    "port_failed": Meaning(Cause.NETWORK_FAULT, Tier.OWN, "lost an InfiniBand port", "exclude_and_retry", False),
    "port_in_use": Meaning(
        Cause.RENDEZVOUS_FAILURE, Tier.OWN, "could not start, because the master port is in use", _SETUP, False
    ),
    "not_all_joined": Meaning(
        Cause.RENDEZVOUS_FAILURE, Tier.JOINING, "never started, because not all ranks joined", _SETUP, False
    ),
    "awaiting_peers": Meaning(
        Cause.RENDEZVOUS_FAILURE, Tier.JOINING, "never got past waiting for its ranks", _SETUP, False, False
    ),
    "awaiting_store": Meaning(
        Cause.RENDEZVOUS_FAILURE, Tier.JOINING, "was still trying to reach the master", _SETUP, False, False
    ),
    "not_a_store": Meaning(
        Cause.RENDEZVOUS_FAILURE, Tier.JOINING, "found another program on the master port", _SETUP, False, False
    ),
    "rendezvous_failed": Meaning(
        Cause.RENDEZVOUS_FAILURE, Tier.JOINING, "never started, because the rendezvous failed", _SETUP, False
    ),
    "bootstrap_conflict": Meaning(
        Cause.RENDEZVOUS_FAILURE, Tier.OWN, "has ranks that disagree on their number", _SETUP, False
    ),
}

DISAGREEMENTS = {
    "module_order_differs": Meaning(
        Cause.DIVERGENT_GRAPH, Tier.OWN, "found that ranks run different modules", "fix_code", False
    ),
    "models_differ": Meaning(
        Cause.SHAPE_MISMATCH, Tier.LINK, "found that the ranks' models differ", "fix_code", False, False
    ),
    "shapes_differ": Meaning(
        Cause.SHAPE_MISMATCH, Tier.OWN, "found different shapes in one collective", "fix_code", False
    ),
    "inputs_differ": Meaning(
        Cause.UNEVEN_DATASET, Tier.LINK, "found that a rank had run out of batches", "fix_code", False
    ),
    "batches_differ": Meaning(
        Cause.UNEVEN_DATASET, Tier.HINT, "reported uneven numbers of batches", "fix_code", False, False
    ),
}
"""By the kind of an OutOfStep. One that does not say what differs is left to the explanations of a hang."""

NCCL_ERRORS_IN_MID_RUN = {
    "invalid_argument": Meaning(
        Cause.RANK_EXCEPTION, Tier.HINT, "passed NCCL an invalid argument", "fix_code", True, False
    ),
    "invalid_usage": Meaning(
        Cause.RANK_EXCEPTION, Tier.HINT, "used NCCL in a way that it rejects", "fix_code", False, False
    ),
    "nccl_error": Meaning(Cause.NETWORK_FAULT, Tier.HINT, "got an NCCL error in mid-run", "retry", False, False),
}
"""By the kind of an Echo that no warning explains, the most telling first."""
NCCL_ERROR_AT_START = Meaning(
    Cause.TRANSPORT_SETUP, Tier.HINT, "got an NCCL error before training began", _SETUP, False, False
)

_HARDWARE_XIDS = {48, 62, 64, 74, 79, 94, 95, 109, 119, 120, 140, *range(144, 151)}
_APPLICATION_XIDS = {13, 31, 43}
_LOCAL_PROTECTION_ERROR = 4


def meaning_of(fault: Fault) -> Meaning | None:
    if fault.kind == "xid" and fault.code not in _HARDWARE_XIDS:
        # The other Xids are health notices, or follow a kill.
        return (
            MEANINGS["cuda_error"]._replace(tier=Tier.LINK, certain=False) if fault.code in _APPLICATION_XIDS else None
        )
    if fault.kind == "script_ended" and not fault.code:
        return None
    if fault.kind == "ib_completion" and fault.code == _LOCAL_PROTECTION_ERROR:
        return MEANINGS["transport_unusable"]._replace(what="cannot use GPUDirect RDMA, as when PCIe ACS is on")
    return MEANINGS[fault.kind]
