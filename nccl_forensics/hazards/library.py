"""The one table of library calls that hold a collective, and of the usual spellings of a rank test.

The entries follow torch 2.13, Accelerate 1.16, Lightning 2.6, DeepSpeed 0.20, Transformers 5.27 and timm 1.0.
Sends and receives are absent, because they rightly sit under rank tests.
"""

import re
from typing import NamedTuple


class Entry(NamedTuple):
    op: str | None
    sure: bool = True
    """False if the library communicates only in some configurations."""
    group_at: int | None = None
    """The position of the process group among the arguments."""


BARRIER, ALLREDUCE, ALLGATHER, BROADCAST = "BARRIER", "ALLREDUCE", "ALLGATHER", "BROADCAST"
BACKWARD = "backward()"

_C10D = {
    "barrier": Entry(BARRIER, group_at=0),
    "monitored_barrier": Entry(BARRIER, group_at=0),
    "all_reduce": Entry(ALLREDUCE, group_at=2),
    "reduce": Entry("REDUCE", group_at=3),
    "broadcast": Entry(BROADCAST, group_at=2),
    "broadcast_object_list": Entry(BROADCAST, group_at=2),
    "all_gather": Entry(ALLGATHER, group_at=2),
    "all_gather_object": Entry(ALLGATHER, group_at=2),
    "all_gather_into_tensor": Entry(ALLGATHER, group_at=2),
    "gather": Entry("GATHER", group_at=3),
    "gather_object": Entry("GATHER", group_at=3),
    "scatter": Entry("SCATTER", group_at=3),
    "scatter_object_list": Entry("SCATTER", group_at=3),
    "reduce_scatter": Entry("REDUCE_SCATTER", group_at=3),
    "reduce_scatter_tensor": Entry("REDUCE_SCATTER", group_at=3),
    "all_to_all": Entry("ALLTOALL", group_at=2),
    "all_to_all_single": Entry("ALLTOALL", group_at=4),
}
_ACCELERATE = {
    "wait_for_everyone": Entry(BARRIER),
    "gather": Entry(ALLGATHER),
    "gather_object": Entry(ALLGATHER),
    "pad_across_processes": Entry(ALLGATHER),
    "reduce": Entry(ALLREDUCE),
    "broadcast": Entry(BROADCAST),
    "broadcast_object_list": Entry(BROADCAST),
}
_CHECKPOINT = {"save": Entry(None), "async_save": Entry(None), "save_state_dict": Entry(None), "load": Entry(None)}
_STRATEGY = {
    "barrier": Entry(BARRIER),
    "all_gather": Entry(ALLGATHER),
    "all_reduce": Entry(ALLREDUCE),
    "reduce": Entry(ALLREDUCE),
    "broadcast": Entry(BROADCAST),
}

FUNCTIONS: dict[str, dict[str, Entry]] = {
    "torch.distributed": _C10D,
    "torch.distributed.distributed_c10d": _C10D,
    "deepspeed.comm": _C10D,
    "torch.distributed.checkpoint": _CHECKPOINT,
    "torch.distributed.checkpoint.state_dict_saver": _CHECKPOINT,
    "torch.distributed.checkpoint.state_dict": {
        "get_model_state_dict": Entry(ALLGATHER, sure=False),
        "get_state_dict": Entry(ALLGATHER, sure=False),
    },
    "torch.distributed.fsdp.FullyShardedDataParallel": {
        "summon_full_params": Entry(ALLGATHER),
        "optim_state_dict": Entry(ALLGATHER),
        "full_optim_state_dict": Entry(ALLGATHER),
    },
    "accelerate.utils": _ACCELERATE,
    "timm.utils": {"reduce_tensor": Entry(ALLREDUCE), "distribute_bn": Entry(None)},
}
"""By the module or class that exports them."""

METHODS: dict[str, dict[str, Entry]] = {
    "accelerator": {
        **_ACCELERATE,
        "gather_for_metrics": Entry(ALLGATHER),
        "check_trigger": Entry(ALLREDUCE),
        "main_process_first": Entry(BARRIER),
        "local_main_process_first": Entry(BARRIER),
        "backward": Entry(ALLREDUCE),
        # These write from one process under DDP, and gather first under FSDP and DeepSpeed.
        "save_state": Entry(BARRIER, sure=False),
        "save_model": Entry(ALLGATHER, sure=False),
        "get_state_dict": Entry(ALLGATHER, sure=False),
    },
    "fabric": {
        **_STRATEGY,
        "save": Entry(BARRIER),
        "load": Entry(BARRIER),
        "rank_zero_first": Entry(BARRIER),
        "backward": Entry(ALLREDUCE),
    },
    "strategy": _STRATEGY,
    "trainer": {
        "save_checkpoint": Entry(BARRIER),
        "fit": Entry(None),
        "validate": Entry(BARRIER),
        "test": Entry(BARRIER),
        "train": Entry(None),
        "evaluate": Entry(ALLGATHER),
        "predict": Entry(None),
        "save_model": Entry(ALLGATHER, sure=False),
    },
    "engine": {
        "save_checkpoint": Entry(BARRIER),
        "load_checkpoint": Entry(None, sure=False),
        "save_16bit_model": Entry(ALLGATHER, sure=False),
        "backward": Entry(ALLREDUCE),
    },
    # DDP broadcasts only a model's buffers, and SyncBatchNorm gathers only in training mode.
    "ddp": {"forward": Entry(BROADCAST, sure=False)},
    "ddp_with_buffers": {"forward": Entry(BROADCAST)},
    "sync_batch_norm": {"forward": Entry(ALLGATHER, sure=False)},
    "fsdp": {"forward": Entry(ALLGATHER), "state_dict": Entry(ALLGATHER), "clip_grad_norm_": Entry(ALLREDUCE)},
}
"""By the kind of object."""

MAKERS = {
    "DistributedDataParallel": "ddp",
    "DDP": "ddp",
    "FullyShardedDataParallel": "fsdp",
    "FSDP": "fsdp",
    "convert_sync_batchnorm": "sync_batch_norm",
    "SyncBatchNorm": "sync_batch_norm",
    "Accelerator": "accelerator",
    "PartialState": "accelerator",
    "Fabric": "fabric",
    "deepspeed.initialize": "engine",
}
MODEL_KINDS = ("ddp", "ddp_with_buffers", "fsdp", "sync_batch_norm")
NAMED_OBJECTS = {
    "accelerator": re.compile(""),
    "fabric": re.compile(""),
    "strategy": re.compile("lightning"),
    "trainer": re.compile("lightning|transformers"),
    "engine": re.compile("deepspeed"),
}
"""A variable whose name ends so is surely that kind of object, if its file mentions the library."""

HAS_BUFFERS = re.compile(r"BatchNorm|register_buffer|[rR]es[nN]et")
SOUNDS_COLLECTIVE = re.compile(r"barrier|all_?reduce|all_?gather|wait_for_everyone")
JOINS = {"Join", "join_uneven_inputs"}

GLOBAL_RANKS = {"rank", "global_rank", "world_rank", "process_index", "proc_rank", "slurm_procid"}
LOCAL_RANKS = {"local_rank", "local_process_index", "slurm_localid"}
WORLD_SIZES = {"world_size", "num_processes"}
IS_MAIN = re.compile(
    r"is_(?:(?:local|global|world)_)?(?:(?:main|master|primary|chief)(?:_proc(?:ess)?|_rank)?|rank_?(?:0|zero)"
    r"|process_zero|zero)|(?:main|master)_process"
)
IS_DISTRIBUTED = re.compile(r"(?:is_|use_|using_)?(?:distributed|ddp)|is_(?:dist\w*_)?(?:initialized|available)")
MAIN_ONLY_DECORATOR = re.compile(r"(?:rank_?(?:zero|0)|master|main(?:_process)?)_only|on_(?:local_)?main_process")
