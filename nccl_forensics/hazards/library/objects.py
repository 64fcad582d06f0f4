"""The calls that make a library's objects, and the hooks that a framework calls."""

import re
from typing import NamedTuple

from .collectives import ALONE, BROADCASTS_STATE, BUFFERS, DEEPSPEED, NAMES_CHECKPOINTS, SHARDED, SYNCS_ON_STEP

FINDS_UNUSED = "finds unused"
READS_ALONE = "reads alone"
"""Each rank reads its own stream, where by default rank 0 reads for all."""
WANTS_FULL_STATE = "wants full state"
UNPADDED = "unpadded"
"""Accelerate repeats no samples to give all ranks as many batches."""


class Maker(NamedTuple):
    kind: str = ""
    traits: tuple[str, ...] = ()
    wraps: bool = False
    """Its first argument is a model."""


_LIGHTNING = {
    "Trainer": Maker("lightning_trainer"),
    "Fabric": Maker("fabric"),
    "LightningModule": Maker("lightning_module"),
    "Callback": Maker("lightning_callback"),
    "LightningDataModule": Maker("data_module"),
    "FSDPStrategy": Maker(traits=(SHARDED,)),
    "DeepSpeedStrategy": Maker(traits=(DEEPSPEED,)),
}
_TRAINERS = dict.fromkeys(
    ("Trainer", "Seq2SeqTrainer", "SFTTrainer", "DPOTrainer", "GRPOTrainer", "RewardTrainer"), Maker("hf_trainer")
) | dict.fromkeys(("TrainingArguments", "Seq2SeqTrainingArguments", "SFTConfig", "DPOConfig"), Maker("hf_arguments"))

MAKERS: dict[str, dict[str, Maker]] = {
    "torch": {
        "DistributedDataParallel": Maker("ddp", wraps=True),
        "FullyShardedDataParallel": Maker("fsdp", (SHARDED,), wraps=True),
        "fully_shard": Maker("fsdp2", (SHARDED,), wraps=True),
        "ZeroRedundancyOptimizer": Maker("zero_optimizer"),
        "SyncBatchNorm": Maker("sync_batch_norm", (BUFFERS,)),
        "IterableDataset": Maker("stream"),
        "Module": Maker("module"),
    },
    "accelerate": {
        "Accelerator": Maker("accelerator"),
        "PartialState": Maker("accelerator"),
        "DeepSpeedPlugin": Maker(traits=(DEEPSPEED,)),
        "FullyShardedDataParallelPlugin": Maker(traits=(SHARDED,)),
    },
    "lightning": _LIGHTNING,
    "pytorch_lightning": _LIGHTNING,
    "lightning_fabric": _LIGHTNING,
    "transformers": _TRAINERS,
    "trl": _TRAINERS,
    "deepspeed": {"initialize": Maker("engine", (DEEPSPEED,), wraps=True)},
}
"""By the top package."""
MAKER_PACKAGES = {"torchmetrics": Maker("metric"), "torch.nn": Maker("module")}
"""Every class of these makes that kind."""
MEMBERS = {
    "trainer": "lightning_trainer", "strategy": "strategy", "accelerator": "accelerator", "fabric": "fabric",
    "args": "hf_arguments",
}  # fmt: skip
"""The kinds of a framework object's attributes."""
FRAMEWORK_KINDS = {"lightning_trainer", "hf_trainer", "trainer", "lightning_module", "data_module", "fabric"}
WRAPPERS = {"ddp", "fsdp", "fsdp2", "engine"}
PREPARERS = {
    "accelerator": {"prepare", "prepare_model", "prepare_data_loader"},
    "fabric": {"setup", "setup_module", "setup_dataloaders"},
}
KEEPS_THE_OBJECT = {"to", "cuda", "cpu", "train", "eval", "half", "float", "bfloat16", "requires_grad_", "clone"}

SETTINGS: dict[str, list[tuple[object, str]]] = {
    "fsdp": [(..., SHARDED)],
    "deepspeed": [(..., DEEPSPEED)],
    "zero_stage": [(3, SHARDED)],
    "stage": [(3, SHARDED)],
    "strategy": [(re.compile("fsdp|stage_3"), SHARDED), (re.compile("find_unused_parameters_true"), FINDS_UNUSED)],
    "automatic_checkpoint_naming": [(True, NAMES_CHECKPOINTS)],
    "find_unused_parameters": [(..., FINDS_UNUSED)],
    "ddp_find_unused_parameters": [(..., FINDS_UNUSED)],
    "dispatch_batches": [(False, READS_ALONE)],
    "even_batches": [(False, UNPADDED)],
    "full_state_dict": [(True, WANTS_FULL_STATE)],
    "broadcast_from_rank0": [(True, BROADCASTS_STATE)],
    "dist_sync_on_step": [(True, SYNCS_ON_STEP)],
    "sync_on_compute": [(False, ALONE)],
    "devices": [(1, ALONE)],
}
"""Keywords, or keys of a configuration, and the trait that a value gives. `...` is any that may be true."""

HAS_BUFFERS = re.compile(r"BatchNorm|register_buffer|[rR]es[nN]et")
SAVES_SHARDS = re.compile("(?:LOCAL|SHARDED)_STATE_DICT|NO_SHARD")
JOINS = {"Join", "join_uneven_inputs"}
WITHOUT_SYNC = {"no_sync", "no_backward_sync"}

LAUNCHERS = {"spawn": True, "start_processes": True, "notebook_launcher": False}
"""They run their first argument on each rank, and whether they pass it the rank."""
LOADER_HOOKS = {"train_dataloader", "get_train_dataloader", "get_eval_dataloader"}
"""The framework runs a collective for each batch of what these return."""
BATCH_HOOKS = {
    "lightning_module": dict.fromkeys(("training_step", "validation_step", "test_step"), 0),
    "hf_trainer": dict.fromkeys(("compute_loss", "training_step", "prediction_step"), 1),
}
"""By the kind of object: the position of the batch among a hook's arguments."""
STEP_HOOKS = {"training_step"}
"""Lightning runs a backward pass unless these return None."""
TAKES_LOADERS = {"lightning_trainer": "fit", "trainer": "fit"}
LIMITS_BATCHES = re.compile("limit_train_batches")
MAY_FIND_UNUSED = re.compile("find_unused_parameters")
HOOK_PARAMETERS = {"lightning_callback": ("lightning_trainer", "lightning_module")}
"""By the kind of object: the kinds of the first arguments of its `on_` hooks."""
MAIN_PROCESS_SETTINGS = {"hf_arguments": {"should_save", "should_log"}}
"""Attributes that are true on the main process alone."""
REGISTERS_A_HOOK = re.compile(r"register_\w*hook")
HOLDS_MODULES = {"ModuleList", "ModuleDict"}
