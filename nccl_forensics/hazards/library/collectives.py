"""The library calls that hold a collective. tests/lab/test_library.py counts what each one really makes.

The entries follow torch 2.13, Accelerate 1.16, Lightning 2.6, DeepSpeed 0.20, Transformers 5.27, torchmetrics 1.9 and
timm 1.0. Sends and receives are absent, because they rightly sit under rank tests.
"""

from typing import Literal, NamedTuple

BARRIER, ALLREDUCE, ALLGATHER, BROADCAST = "BARRIER", "ALLREDUCE", "ALLGATHER", "BROADCAST"

# Traits of an object or an argument, on which some calls depend.
SHARDED = "sharded"
"""Parameters are spread over the ranks, as under FSDP or ZeRO-3."""
GATHERS_STATE = "gathers state"
"""A sharded model's state is asked for with `full_state_dict`. Without that, FSDP2 hands over the rank's own shards."""
BROADCASTS_STATE = "broadcasts state"
"""A state is set with `broadcast_from_rank0`, whether or not the model is sharded."""
DEEPSPEED = "deepspeed"
NAMES_CHECKPOINTS = "names checkpoints"
BUFFERS = "buffers"
SYNCS_ON_STEP = "syncs on step"
ALONE = "alone"
"""It was told to work without the other ranks."""


class Entry(NamedTuple):
    op: str | None
    """None if it makes several kinds."""
    agrees: Literal["result", "first", "both"] | None = None
    """What is the same on all ranks afterwards: its result, or its first argument."""
    group_at: int | None = None
    """The position of the process group among the arguments."""
    needs: tuple[str, ...] = ()
    """It surely communicates only with one of these traits, and without them perhaps."""
    only_with: str | None = None
    """It communicates only if this keyword is true."""
    unless: str | None = None
    """It does not communicate if this keyword is true."""


_IF_SHARDED = Entry(ALLGATHER, needs=(SHARDED,))
_C10D = {
    "barrier": Entry(BARRIER, group_at=0),
    "monitored_barrier": Entry(BARRIER, group_at=0),
    "all_reduce": Entry(ALLREDUCE, "both", 2),
    "all_reduce_coalesced": Entry(ALLREDUCE, "first", 2),
    "reduce": Entry("REDUCE", group_at=3),
    "broadcast": Entry(BROADCAST, "both", 2),
    "broadcast_object_list": Entry(BROADCAST, "first", 2),
    "all_gather": Entry(ALLGATHER, "both", 2),
    "all_gather_coalesced": Entry(ALLGATHER, "first", 2),
    "all_gather_object": Entry(ALLGATHER, "first", 2),
    "all_gather_into_tensor": Entry(ALLGATHER, "first", 2),
    "all_gather_single": Entry(ALLGATHER, "first", 2),
    "gather": Entry("GATHER", group_at=3),
    "gather_object": Entry("GATHER", group_at=3),
    "scatter": Entry("SCATTER", group_at=3),
    "scatter_object_list": Entry("SCATTER", group_at=3),
    "reduce_scatter": Entry("REDUCE_SCATTER", group_at=3),
    "reduce_scatter_tensor": Entry("REDUCE_SCATTER", group_at=3),
    "reduce_scatter_single": Entry("REDUCE_SCATTER", group_at=3),
    "all_to_all": Entry("ALLTOALL", group_at=2),
    "all_to_all_single": Entry("ALLTOALL", group_at=4),
    "new_group": Entry(None, unless="use_local_synchronization"),
    "split_group": Entry(None),
    "init_device_mesh": Entry(None),
}
_ACCELERATE = {
    "wait_for_everyone": Entry(BARRIER),
    "gather": Entry(ALLGATHER, "result"),
    "pad_across_processes": Entry(ALLGATHER),
    "reduce": Entry(ALLREDUCE, "result"),
}
_STRATEGY = {
    "barrier": Entry(BARRIER),
    "all_gather": Entry(ALLGATHER, "result", 1),
    "all_reduce": Entry(ALLREDUCE, "result", 1),
    "broadcast": Entry(BROADCAST, "result"),
}
_CHECKPOINT = Entry(None, unless="no_dist")
_GET_STATE = Entry(ALLGATHER, needs=(GATHERS_STATE,))
_SET_STATE = Entry(BROADCAST, needs=(BROADCASTS_STATE,))
_LOG = Entry(ALLREDUCE, only_with="sync_dist", unless="rank_zero_only")

FUNCTIONS: dict[str, dict[str, Entry]] = {
    "torch.distributed.checkpoint": {
        **dict.fromkeys(("save", "async_save", "save_state_dict", "load", "load_state_dict"), _CHECKPOINT),
        **dict.fromkeys(("get_model_state_dict", "get_optimizer_state_dict", "get_state_dict"), _GET_STATE),
        **dict.fromkeys(("set_model_state_dict", "set_optimizer_state_dict", "set_state_dict"), _SET_STATE),
    },
    "torch.distributed.fsdp": dict.fromkeys(
        ("summon_full_params", "optim_state_dict", "full_optim_state_dict"), Entry(ALLGATHER)
    ),
    "torch.distributed.tensor": {"distribute_tensor": Entry(None)},
    "torch.distributed": _C10D,
    "deepspeed.comm": _C10D,
    "deepspeed.zero": {"GatheredParameters": Entry(ALLGATHER), "Init": Entry(None)},
    "deepspeed.utils": dict.fromkeys(
        ("safe_get_full_fp32_param", "safe_get_full_grad", "safe_get_full_optimizer_state"), Entry(None, "result")
    ),
    "accelerate.utils": {
        **_ACCELERATE,
        "gather_object": Entry(ALLGATHER, "result"),
        "broadcast": Entry(BROADCAST, "both"),
        "broadcast_object_list": Entry(BROADCAST, "both"),
    },
    "timm.utils": {"reduce_tensor": Entry(ALLREDUCE, "result"), "distribute_bn": Entry(None)},
    "megatron": {
        **dict.fromkeys(("save_checkpoint", "load_checkpoint", "print_datetime"), Entry(BARRIER)),
        "average_losses_across_data_parallel_group": Entry(ALLREDUCE, "result"),
    },
    "megatron.core.dist_checkpointing": {"save": Entry(None), "load": Entry(None)},
    "ray.train": {"report": Entry(None)},
}
"""By a package that holds them, at any depth."""

METHODS: dict[str, dict[str, Entry]] = {
    "accelerator": {
        **_ACCELERATE,
        "gather_for_metrics": Entry(ALLGATHER, "result"),
        "check_trigger": Entry(ALLREDUCE, "result"),
        "main_process_first": Entry(BARRIER),
        "local_main_process_first": Entry(BARRIER),
        "save_state": Entry(BARRIER, needs=(SHARDED, DEEPSPEED, NAMES_CHECKPOINTS)),
        "load_state": Entry(None, needs=(SHARDED, DEEPSPEED)),
        "save_model": _IF_SHARDED,
        "get_state_dict": _IF_SHARDED,
        "clip_grad_norm_": Entry(ALLREDUCE, "result", needs=(SHARDED,)),
    },
    "fabric": {
        **_STRATEGY,
        "save": Entry(BARRIER),
        "load": Entry(BARRIER),
        "rank_zero_first": Entry(BARRIER),
    },
    "strategy": {
        **_STRATEGY,
        "reduce": Entry(ALLREDUCE, "result", 1),
        "reduce_boolean_decision": Entry(ALLREDUCE, "result"),
    },
    "lightning_trainer": {
        "save_checkpoint": Entry(BARRIER),
        "fit": Entry(None),
        "validate": Entry(BARRIER),
        "test": Entry(BARRIER),
        "predict": Entry(None),
    },
    "lightning_module": {"all_gather": Entry(ALLGATHER, "result", 1), "log": _LOG, "log_dict": _LOG},
    "hf_trainer": {
        "train": Entry(None, "result"),
        "evaluate": Entry(ALLGATHER, "result"),
        "predict": Entry(ALLGATHER, "result"),
        "save_model": _IF_SHARDED,
        "push_to_hub": _IF_SHARDED,
    },
    "hf_arguments": {"main_process_first": Entry(BARRIER)},
    "engine": {
        "save_checkpoint": Entry(BARRIER),
        "load_checkpoint": Entry(None, needs=(SHARDED,)),
        "save_16bit_model": _IF_SHARDED,
        "step": Entry(None),
        "generate": _IF_SHARDED,
    },
    "fsdp": {"state_dict": Entry(ALLGATHER), "clip_grad_norm_": Entry(ALLREDUCE, "result"), "generate": Entry(None)},
    "fsdp2": {"generate": Entry(None), "unshard": Entry(ALLGATHER)},
    "ddp": {"generate": _IF_SHARDED},
    "zero_optimizer": {"step": Entry(BROADCAST), "consolidate_state_dict": Entry(BROADCAST)},
    "metric": {"compute": Entry(None, "result")},
}
"""By the kind of object."""
# Both have `predict`, and Lightning's entry claims less: it gathers nothing, so each rank has its own predictions.
METHODS["trainer"] = METHODS["hf_trainer"] | METHODS["lightning_trainer"]

ANY_OBJECT = {
    "full_tensor": Entry(ALLGATHER, "result"),
    "redistribute": Entry(None, needs=(SHARDED,)),
    "consolidate_state_dict": Entry(BROADCAST),
    "gather_for_metrics": Entry(ALLGATHER, "result"),
    "wait_for_everyone": Entry(BARRIER),
    "main_process_first": Entry(BARRIER),
    "log": _LOG,
    "log_dict": _LOG,
    "generate": Entry(ALLREDUCE, only_with="synced_gpus"),
    **dict.fromkeys(("debug", "info", "warning", "error", "critical"), Entry(BARRIER, only_with="in_order")),
}
"""Methods whose name, or whose keyword, no other library uses."""

PROPERTIES = {"lightning_trainer": {"log_dir": Entry(BROADCAST)}}
PROPERTIES["trainer"] = PROPERTIES["lightning_trainer"]

SWITCHES = {"should_stop", "should_training_stop", "should_epoch_stop", "should_evaluate", "should_save", "should_log"}
"""Attributes by which a callback makes its own rank's trainer stop, evaluate, save or gather the loss."""

FORWARD = {
    "ddp": Entry(BROADCAST, needs=(BUFFERS, SHARDED)),
    "sync_batch_norm": Entry(ALLGATHER, needs=("training",)),
    "fsdp": Entry(ALLGATHER),
    "fsdp2": Entry(ALLGATHER),
    "engine": _IF_SHARDED,
    "metric": Entry(None, needs=(SYNCS_ON_STEP,)),
}
"""Calling the object itself. DDP broadcasts only a model's buffers, and SyncBatchNorm gathers only in training."""
