"""Where in a training program a rank stands."""

from enum import Enum

from ..model import Call, Process
from ..sites import Phase

_GRADIENT_ELEMENTS = 256
_SCALAR_ELEMENTS = 16
_SHARD_ELEMENTS = 4096
_RNG_STATE_BYTES = 5056
"""Accelerate broadcasts the CPU generator's state when a data loader starts a new pass."""
_COMBINING_OPS = ("ALLREDUCE", "ALLGATHER", "_ALLGATHER_BASE", "GATHER", "REDUCE")
_SHARDING_OPS = ("_ALLGATHER_BASE", "_REDUCE_SCATTER_BASE")


class Place(Enum):
    STEP = "step"
    """DDP's own traffic: a gradient bucket, or the buffer broadcast before a forward pass."""
    SHARD = "shard"
    """FSDP's or ZeRO's fetch of parameters or scatter of gradients."""
    STEP_CALL = "step call"
    """Another collective of every step, such as that of a logged loss."""
    MODEL_CALL = "model call"
    """A collective inside a forward pass."""
    BARRIER = "barrier"
    METRIC = "metric"
    """A reduction or a gather of the program's own."""
    EPOCH_END = "epoch end"
    NEW_PASS = "new pass"
    SAVE_BARRIER = "save barrier"
    SAVE_CALL = "save call"
    EVALUATION = "evaluation"
    EVALUATION_BARRIER = "evaluation barrier"
    EVALUATION_PASS = "evaluation pass"
    """A forward pass of evaluation through a wrapper that communicates."""
    OTHER_CALL = "other call"
    SOME_CALL = "some call"
    """It waits, and nothing says in what."""
    BUSY = "busy"
    LEFT = "left"
    SILENT = "silent"
    UNSEEN = "unseen"


IN_A_STEP = frozenset({Place.STEP, Place.SHARD, Place.STEP_CALL, Place.MODEL_CALL})
AFTER_THE_LOOP = frozenset({
    Place.BARRIER, Place.METRIC, Place.EPOCH_END, Place.NEW_PASS, Place.SAVE_BARRIER, Place.SAVE_CALL,
    Place.EVALUATION, Place.EVALUATION_BARRIER, Place.EVALUATION_PASS,
})  # fmt: skip
"""Calls of the kind that follows the loop over batches."""

_AROUND_A_METRIC: frozenset[Phase] = frozenset({"forward", "saving"})
"""Lightning runs its step hooks inside DDP's forward, and before a checkpoint all ranks vote on whether to save."""
_BARRIERS: dict[Phase, Place] = {"saving": Place.SAVE_BARRIER, "evaluation": Place.EVALUATION_BARRIER}
_CALLS: dict[Phase, Place] = {
    "new_pass": Place.NEW_PASS,
    "saving": Place.SAVE_CALL,
    "evaluation": Place.EVALUATION,
    "sharding": Place.SHARD,
    "backward": Place.STEP,
    "buffer_sync": Place.STEP,
    "forward": Place.MODEL_CALL,
    "epoch_end": Place.EPOCH_END,
    "step": Place.STEP_CALL,
    "held_out_data": Place.EVALUATION,
}
"""By the first of these phases that a stack shows."""


def places_of(process: Process, call: Call) -> frozenset[Place]:
    """Every place that fits what is known of the call."""
    if place := _by_stack(call):
        return frozenset({place})
    places = _by_size(call)
    if ran_ahead(process, call) > 0:
        places = places - {Place.BARRIER} or places  # a barrier would have held the CPU
    return frozenset(places)


def ran_ahead(process: Process, call: Call) -> int:
    """How many calls the CPU made after the stuck one."""
    counters = process.counters.get(call.group or "")
    return (counters.enqueued or 0) - call.seq_num if counters and call.seq_num is not None else 0


def swallowed_a_timeout(process: Process) -> bool:
    """Its call failed on a connection that it had closed itself. Only a backward pass has several calls in flight."""
    closed_it = any(echo.earlier for echo in process.echoes)
    return closed_it and bool(process.waits) and "backward" not in process.wait.site.phases


def is_gradient_sized(call: Call) -> bool:
    """The autograd thread has no Python frames, so a gradient bucket comes without a call site."""
    return call.op == "ALLREDUCE" and not call.frames and (call.numel or 0) >= _GRADIENT_ELEMENTS


def _by_stack(call: Call) -> Place | None:
    phases = call.site.phases
    # Metrics libraries put a barrier before each reduction, and it belongs to the reduction.
    if call.is_barrier and "metric" not in phases:
        return _first(_BARRIERS, phases) or Place.BARRIER
    if "metric" in phases:
        phases -= _AROUND_A_METRIC
    if "evaluation" in phases and phases & {"buffer_sync", "forward"} and "saving" not in phases:
        return Place.EVALUATION_PASS
    return _first(_CALLS, phases) or _by_op(call)


def _first(places: dict[Phase, Place], phases: frozenset[Phase]) -> Place | None:
    return next((place for phase, place in places.items() if phase in phases), None)


def _by_op(call: Call) -> Place | None:
    if call.site.op is None:
        return None
    return Place.METRIC if call.site.op in _COMBINING_OPS or "metric" in call.site.phases else Place.OTHER_CALL


def _by_size(call: Call) -> set[Place]:
    if call.op is None:
        return {Place.SOME_CALL}
    if call.op == "ALLREDUCE":
        return _all_reduce(call)
    if call.op == "BROADCAST":
        return _broadcast(call)
    if call.op in _SHARDING_OPS and _is_flat_and_large(call):
        return {Place.SHARD} if _is_too_large_for_a_metric(call) else {Place.SHARD, Place.METRIC}
    return {Place.METRIC} if call.op in _COMBINING_OPS else {Place.OTHER_CALL}


def _all_reduce(call: Call) -> set[Place]:
    """NCCL's barrier is an all-reduce of one element, and up to 2.0 the watchdog prints no size."""
    if call.numel is None:
        return {Place.STEP, Place.METRIC, Place.BARRIER}
    if call.numel == 1:
        return {Place.METRIC} if call.mismatch else {Place.METRIC, Place.BARRIER}
    if len(call.shape or ()) > 1 or call.numel <= _SCALAR_ELEMENTS:
        return {Place.METRIC}  # a bucket is flat
    return {Place.STEP} if call.numel >= _GRADIENT_ELEMENTS else {Place.METRIC, Place.STEP}


def _broadcast(call: Call) -> set[Place]:
    if call.numel == _RNG_STATE_BYTES:
        return {Place.NEW_PASS}
    return {Place.OTHER_CALL} if call.numel == 1 else {Place.STEP, Place.OTHER_CALL}


def _is_flat_and_large(call: Call) -> bool:
    return len(call.shape or ()) <= 1 and (call.numel is None or call.numel > _SCALAR_ELEMENTS)


def _is_too_large_for_a_metric(call: Call) -> bool:
    """Accelerate gathers a batch's predictions with the operation by which FSDP gathers parameters."""
    return call.op != "_ALLGATHER_BASE" or call.numel is None or call.numel >= _SHARD_ELEMENTS
