"""Which event each grammar rule gives. A rule's named terminals fill the event's fields of the same name."""

import functools
import re
from collections.abc import Callable
from typing import Any

from msgspec import structs

from ..events import (
    Absentees,
    Communicator,
    Desync,
    DumpSignal,
    Echo,
    Event,
    Exit,
    Fault,
    Fingerprint,
    Identity,
    Issued,
    Kill,
    Launches,
    NcclCall,
    Notice,
    Origin,
    OutOfStep,
    Piece,
    Speaker,
    Stopped,
    StuckWork,
    WorkStatus,
)
from .prefixes import read_clock

Builder = Callable[[Origin, Speaker, tuple[bytes, ...]], Event]
Mapping = tuple[type[Event], dict[str, Any]]


def _as(event: type[Event], **constants: Any) -> Mapping:
    return event, constants


def _kinds(event: type[Event], rules: str) -> dict[str, Mapping]:
    """Rules whose name is the event's kind."""
    return {rule: _as(event, kind=rule) for rule in rules.split()}


EVENTS: dict[str, Mapping] = {
    # watchdog.lark
    "timeout": _as(StuckWork),
    "blocking_timeout": _as(StuckWork),
    "work_failed": _as(StuckWork, timed_out=False),
    "status": _as(WorkStatus),
    "dump_signal": _as(DumpSignal),
    "dump_signal_seen": _as(DumpSignal),
    "desync_joined": _as(Desync, joined=True),
    "desync_behind": _as(Desync, joined=False),
    "group_created": _as(Identity, kind="group"),
    "group_options": _as(Notice, kind="group_options"),
    "unnumbered_timeout": _as(Echo, kind="timeout"),
    "store_gone": _as(Echo, kind="store_closed"),
    **_kinds(Echo, "watchdog_stuck going_down monitor_aborts aborted awaiting_unique_id nccl_error"),
    **_kinds(Echo, "still_alive abort_hung"),
    **_kinds(Notice, "interpreter_exit run_succeeded run_failed"),
    # mismatch.lark
    "own_fingerprint": _as(Fingerprint),
    "peer_fingerprint": _as(Fingerprint, of_peer=True),
    "checked_in_vain": _as(Fingerprint, mismatch=False),
    "issued": _as(Issued),
    "absentees": _as(Absentees),
    "barrier_timeout": _as(Echo, kind="timeout"),
    **_kinds(Echo, "barrier_reached size_differs garbage_size"),
    **_kinds(OutOfStep, "module_order_differs models_differ shapes_differ inputs_differ"),
    **_kinds(Fault, "unreduced_gradients outputs_unused static_graph_changed parameter_differs inputs_exhausted"),
    **_kinds(Notice, "finds_unused trace_invalidated state_dict_gather forward_order_changed"),
    **_kinds(Fault, "reduced_twice checkpoint_failed"),
    # frameworks.lark
    "awaited": _as(Absentees, by_observer=True),
    **_kinds(OutOfStep, "calls_differ batches_differ"),
    **_kinds(Notice, "uneven_workload stall_suspected"),
    # gloo.lark
    "waited_for_peer": _as(Echo, kind="timeout"),
    "peer_gone": _as(Echo, kind="closed"),
    "gloo_timeout": _as(Echo, kind="timeout"),
    "gloo_gave_up": _as(Echo, kind="timeout", earlier=True),
    "gloo_closed": _as(Echo, kind="closed"),
    "all_joined": _as(Identity, kind="joined"),
    **_kinds(Echo, "store_timeout store_closed gloo_error"),
    **_kinds(Fault, "gloo_unreachable not_all_joined awaiting_peers rendezvous_failed port_in_use"),
    **_kinds(Fault, "awaiting_store not_a_store socket_timed_out no_gloo_interface"),
    **_kinds(Notice, "launcher_lost_touch"),
    # nccl.lark
    "communicator": _as(Communicator),
    "nccl_call": _as(NcclCall),
    "own_address": _as(Identity, kind="address"),
    "peer_closed": _as(Echo, kind="closed"),
    "ras_launches": _as(Launches),
    "ras_odd_rank": _as(Notice, kind="stall_suspected"),
    "ras_member": _as(Piece, kind="ras_member"),
    **_kinds(Fault, "ib_completion link_failed port_failed connect_failed shared_memory_full memory_not_pinned"),
    **_kinds(Fault, "no_interface transport_unusable duplicate_gpu bootstrap_conflict"),
    **_kinds(Fault, "queue_failed nvlink_unusable bad_nccl_argument"),
    **_kinds(Notice, "nccl_version nccl_setting nccl_warning ras_mismatch"),
    **_kinds(Echo, "invalid_usage invalid_argument"),
    **_kinds(Piece, "ras_missing"),
    # devices.lark
    **_kinds(Fault, "gpu_out_of_memory invalid_device gpu_failed peer_gpu_failed cuda_error xid switch_failed"),
    **_kinds(Fault, "oom_killer host_out_of_memory loader_shared_memory native_crash"),
    **_kinds(Fault, "no_device driver_unusable gpu_hung loader_timed_out"),
    "loader_told_to_end": _as(Kill, kind="signalled"),
    # remains.lark
    "torn_work": _as(StuckWork),
    "torn_status": _as(StuckWork),
    "torn_fingerprint": _as(Fingerprint),
    **_kinds(Echo, "unread"),
    # stacks.lark
    **_kinds(Piece, "traceback frame chained survivable bare_exception collective_stack fatal_signal"),
    **_kinds(Piece, "faulthandler_thread faulthandler_frame py_spy"),
    # launchers.lark
    "stopped": _as(Stopped),
    "stopped_if_alive": _as(Stopped, was_alive=False),
    "stopped_by_force": _as(Stopped, forced=True),
    "torchrun_failed": _as(Exit, launcher="torchrun"),
    "spawn_raised": _as(Exit, launcher="spawn", exit_code=1),
    "spawn_exited": _as(Exit, launcher="spawn"),
    "lightning_child": _as(Exit, launcher="lightning"),
    "deepspeed_failed": _as(Exit, launcher="deepspeed"),
    "deepspeed_finished": _as(Exit, launcher="deepspeed", exit_code=0),
    "slurm_task_ended": _as(Exit, launcher="srun"),
    "mpi_signalled": _as(Exit, launcher="mpi"),
    "pals_signalled": _as(Exit, launcher="mpi"),
    "some_worker_failed": _as(Exit, launcher="other"),
    "slurm_task_out_of_memory": _as(Fault, kind="host_out_of_memory"),
    "interrupted": _as(Kill, kind="signalled", signal="SIGINT"),
    **_kinds(Kill, "signalled time_limit preempted cancelled cancelled_after_failure"),
    "child_signalled": _as(Exit, launcher="other"),
    "shell_killed": _as(Exit, launcher="other", signal="SIGKILL"),
    "engine_watchdog": _as(Echo, kind="watchdog_stuck"),
    **_kinds(Identity, "rank_started"),
    **_kinds(Fault, "node_lost script_ended bad_arguments stuck_in_kernel unkillable"),
    **_kinds(Echo, "engine_died"),
    **_kinds(Notice, "shell_terminated engine_waits"),
    **_kinds(Piece, "summary_root_cause summary_host summary_rank summary_exit"),
    **_kinds(Identity, "lightning_member lightning_registered accelerate_started deepspeed_started deepspeed_spawned"),
    **_kinds(Identity, "deepspeed_mapping megatron_started megatron_rank ray_worker slurm_job"),
    **_kinds(Notice, "torchrun_started restart training_ended trainer_started checkpoint lines_folded"),
}

TORN = {"torn_work", "torn_status", "torn_fingerprint"}
NO_EVENT = {"routine", "relevant", "py_spy_parent"}

# Terminals that match differently from their namesakes, and so need another name.
_FIELD_OF = {"signal_name": "signal", "host_list": "host", "nccl_op": "op"}
_NUMBERS = re.compile(rb"\d+")
_UNSET_SIZE = 2**64 - 1


def _element_count(value: bytes) -> int | None:
    """An unset size prints as 2**64 - 1, or from 2.9 as 0."""
    return int(value) % _UNSET_SIZE or None


@functools.lru_cache(4096)
def _text(value: bytes) -> str:
    return value.decode(errors="replace")


def _converter(name: str, annotation: object) -> Callable[[bytes], Any]:
    if name.startswith("numel"):
        return _element_count
    if "tuple" in str(annotation):
        return lambda value: tuple(map(int, _NUMBERS.findall(value)))
    if annotation is bool:
        return bool
    if annotation in (int, int | None):
        return int
    return _text


@functools.cache
def builder(rule: str, terminals: tuple[str, ...]) -> Builder:
    """A function from these terminals' text to the rule's event. It raises ValueError on a corrupt number."""
    event, constants = EVENTS[rule]
    declared = structs.fields(event)[2:]
    defaults = [constants.get(field.name, field.default) for field in declared]
    names = [_FIELD_OF.get(terminal, terminal) for terminal in terminals]
    fills = [
        (position, names.index(field.name), _converter(field.name, field.type))
        for position, field in enumerate(declared)
        if field.name in names
    ]
    latest: tuple[tuple[bytes, ...] | None, list[Any]] = None, []

    def build(origin: Origin, speaker: Speaker, values: tuple[bytes, ...]) -> Event:
        nonlocal latest
        known, converted = latest
        if values != known:  # ranks that fail together print the same numbers
            converted = defaults.copy()
            for position, index, convert in fills:
                converted[position] = convert(values[index])
            latest = values, converted
        return event(origin, speaker, *converted)

    def build_dated(origin: Origin, speaker: Speaker, values: tuple[bytes, ...]) -> Event:
        clock = read_clock("iso_time", values[terminals.index("when")])
        return build(structs.replace(origin, clock=clock), speaker, values)

    return build_dated if "when" in terminals else build
