"""What each kind of fault means."""

from typing import NamedTuple

from ..events import Fault

MACHINE, OWN, LINK, JOINING, HINT, LAST_RESORT = range(6)
"""Tiers, most decisive first. A link's error may only echo a peer's own, and a failed start may echo either.

A hint competes with the explanations of a stall, and a last resort counts only where there is nothing else.
"""


class Meaning(NamedTuple):
    cause: str
    tier: int
    what: str
    """Completes "rank 3 ..."."""
    action: str
    names_speaker: bool = True
    certain: bool = True


_SETUP = "fix_setup"
MEANINGS = {
    "gpu_out_of_memory": Meaning("gpu_out_of_memory", OWN, "ran out of GPU memory", "fix_code"),
    "cuda_error": Meaning("cuda_error", OWN, "hit a CUDA error", "fix_code"),
    "invalid_device": Meaning("device_assignment", OWN, "asked for a GPU that its node does not have", _SETUP),
    "no_device": Meaning("device_assignment", OWN, "found no free GPU", _SETUP, False),
    "driver_unusable": Meaning(
        "transport_setup", OWN, "cannot use its GPUs with this driver set-up", _SETUP, False, False
    ),
    "gpu_hung": Meaning("gpu_hardware", OWN, "had a GPU hang", "retry", True, False),
    "reduced_twice": Meaning(
        "divergent_graph", OWN, "got a parameter's gradient twice in one step", "fix_code", True, False
    ),
    "checkpoint_failed": Meaning("rank_exception", OWN, "failed to save or load its part of a checkpoint", "fix_code"),
    "bad_arguments": Meaning("rank_exception", OWN, "was started with arguments that it rejects", _SETUP, False),
    "script_ended": Meaning(
        "undetermined", LAST_RESORT, "failed, and its error is not in these logs", "collect_more", False, False
    ),
    "duplicate_gpu": Meaning("device_assignment", OWN, "found two ranks on one GPU", _SETUP, False),
    "gpu_failed": Meaning("gpu_hardware", MACHINE, "lost a GPU to a hardware error", "exclude_and_retry"),
    "xid": Meaning("gpu_hardware", MACHINE, "lost a GPU to a hardware error", "exclude_and_retry"),
    "switch_failed": Meaning("gpu_hardware", MACHINE, "lost an NVSwitch", "exclude_and_retry"),
    "peer_gpu_failed": Meaning("gpu_hardware", LINK, "could not reach a peer GPU over NVLink", "retry", False, False),
    "oom_killer": Meaning("host_out_of_memory", MACHINE, "was killed because its host ran out of memory", _SETUP),
    "host_out_of_memory": Meaning("host_out_of_memory", MACHINE, "ran out of host memory", _SETUP),
    "node_lost": Meaning("node_failure", MACHINE, "lost a whole node", "exclude_and_retry", False),
    "native_crash": Meaning("process_crash", OWN, "had a process die of a fatal signal", "collect_more", True, False),
    "unreachable": Meaning("process_crash", LINK, "no longer answers NCCL", "collect_more", True, False),
    "unreduced_gradients": Meaning("divergent_graph", OWN, "left some parameters out of a backward pass", "fix_code"),
    "outputs_unused": Meaning("divergent_graph", OWN, "left an output of its model out of the loss", "fix_code"),
    "static_graph_changed": Meaning("divergent_graph", OWN, "changed a graph that was declared static", "fix_code"),
    "inputs_exhausted": Meaning("uneven_dataset", OWN, "ran out of batches first", "fix_code"),
    "loader_timed_out": Meaning("slow_rank", OWN, "got no batch from its data loader in time", "fix_code"),
    "stuck_in_kernel": Meaning("slow_rank", OWN, "was stuck in a driver or a file system", "retry", True, False),
    "unkillable": Meaning(
        "node_failure", LAST_RESORT, "left a process that SIGKILL could not end", "exclude_and_retry", False, False
    ),
    "bad_nccl_argument": Meaning("rank_exception", OWN, "passed NCCL an invalid argument", "fix_code"),
    "parameter_differs": Meaning("shape_mismatch", OWN, "built a model that differs from rank 0's", "fix_code"),
    "shared_memory_full": Meaning("transport_setup", OWN, "found /dev/shm too small for NCCL", _SETUP, False),
    "loader_shared_memory": Meaning(
        "transport_setup", MACHINE, "found /dev/shm too small for its data loader", _SETUP, False, False
    ),
    "memory_not_pinned": Meaning(
        "transport_setup", OWN, "could not register memory with the network card", _SETUP, False
    ),
    "no_interface": Meaning("transport_setup", OWN, "found no network interface for NCCL", _SETUP, False),
    "no_gloo_interface": Meaning("transport_setup", OWN, "found no network interface for Gloo", _SETUP, False),
    "nvlink_unusable": Meaning("transport_setup", LINK, "could not set up NVLink between its GPUs", _SETUP, False),
    "transport_unusable": Meaning("transport_setup", LINK, "could not set up NCCL's transport", _SETUP, False),
    "connect_failed": Meaning("transport_setup", LINK, "could not connect to a peer", _SETUP, False, False),
    "gloo_unreachable": Meaning("transport_setup", LINK, "could not connect to its Gloo peers", _SETUP, False, False),
    "ib_completion": Meaning("network_fault", LINK, "saw an InfiniBand transfer fail", "retry", False, False),
    "link_failed": Meaning("network_fault", LINK, "saw an EFA or libfabric transfer fail", "retry", False, False),
    "queue_failed": Meaning("network_fault", LINK, "saw an InfiniBand queue fail", "retry", False, False),
    "socket_timed_out": Meaning("network_fault", LINK, "got no answer from a peer's host", "retry", False, False),
    "port_failed": Meaning("network_fault", OWN, "lost an InfiniBand port", "exclude_and_retry", False),
    "port_in_use": Meaning(
        "rendezvous_failure", OWN, "could not start, because the master port is in use", _SETUP, False
    ),
    "not_all_joined": Meaning(
        "rendezvous_failure", JOINING, "never started, because not all ranks joined", _SETUP, False
    ),
    "awaiting_peers": Meaning(
        "rendezvous_failure", JOINING, "never got past waiting for its ranks", _SETUP, False, False
    ),
    "awaiting_store": Meaning(
        "rendezvous_failure", JOINING, "was still trying to reach the master", _SETUP, False, False
    ),
    "not_a_store": Meaning(
        "rendezvous_failure", JOINING, "found another program on the master port", _SETUP, False, False
    ),
    "rendezvous_failed": Meaning(
        "rendezvous_failure", JOINING, "never started, because the rendezvous failed", _SETUP, False
    ),
    "bootstrap_conflict": Meaning("rendezvous_failure", OWN, "has ranks that disagree on their number", _SETUP, False),
}

DISAGREEMENTS = {
    "module_order_differs": Meaning(
        "divergent_graph", OWN, "found that ranks run different modules", "fix_code", False
    ),
    "models_differ": Meaning("shape_mismatch", LINK, "found that the ranks' models differ", "fix_code", False, False),
    "shapes_differ": Meaning("shape_mismatch", OWN, "found different shapes in one collective", "fix_code", False),
    "inputs_differ": Meaning("uneven_dataset", LINK, "found that a rank had run out of batches", "fix_code", False),
    "batches_differ": Meaning("uneven_dataset", HINT, "reported uneven numbers of batches", "fix_code", False, False),
}
"""By the kind of an OutOfStep. One that does not say what differs is left to the explanations of a stall."""

NCCL_ERRORS_IN_MID_RUN = {
    "invalid_argument": Meaning("rank_exception", HINT, "passed NCCL an invalid argument", "fix_code", True, False),
    "invalid_usage": Meaning("rank_exception", HINT, "used NCCL in a way that it rejects", "fix_code", False, False),
    "nccl_error": Meaning("network_fault", HINT, "got an NCCL error in mid-run", "retry", False, False),
}
"""By the kind of an Echo that no warning explains, the most telling first."""
NCCL_ERROR_AT_START = Meaning("transport_setup", HINT, "got an NCCL error before training began", _SETUP, False, False)

_HARDWARE_XIDS = {48, 62, 64, 74, 79, 94, 95, 109, 119, 120, 140, *range(144, 151)}
_APPLICATION_XIDS = {13, 31, 43}
_LOCAL_PROTECTION_ERROR = 4


def meaning_of(fault: Fault) -> Meaning | None:
    if fault.kind == "xid" and fault.code not in _HARDWARE_XIDS:
        # The other Xids are health notices, or follow a kill.
        return MEANINGS["cuda_error"]._replace(tier=LINK, certain=False) if fault.code in _APPLICATION_XIDS else None
    if fault.kind == "script_ended" and not fault.code:
        return None
    if fault.kind == "ib_completion" and fault.code == _LOCAL_PROTECTION_ERROR:
        return MEANINGS["transport_unusable"]._replace(what="cannot use GPUDirect RDMA, as when PCIe ACS is on")
    return MEANINGS[fault.kind]
