"""The usual spellings. They count only for a value of which nothing else is known."""

import re

GLOBAL_RANKS = {"rank", "global_rank", "world_rank", "process_index", "proc_rank", "slurm_procid"}
LOCAL_RANKS = {"local_rank", "local_process_index", "slurm_localid"}
WORLD_SIZES = {"world_size", "num_processes", "num_replicas"}
IS_MAIN = re.compile(
    r"is_(?:(?:local|global|world)_)?(?:(?:main|master|primary|chief)(?:_proc(?:ess)?|_rank)?|rank_?(?:0|zero)"
    r"|process_zero|zero)|(?:main|master)_process"
)
IS_DISTRIBUTED = re.compile(r"(?:is_|use_|using_)?(?:distributed|ddp)|is_(?:dist\w*_)?(?:initialized|available)")
MAIN_ONLY_DECORATOR = re.compile(r"(?:rank_?(?:zero|0)|master|main(?:_process)?)_only|on_(?:local_)?main_process")
LOW_RANK = re.compile(r"(?i)lora|adapter|matrix_rank")
HAS_RANKS = re.compile(r"get_rank|RANK|init_process_group|world_size")

OBJECTS = {
    "accelerator": ("accelerator", re.compile("")),
    "fabric": ("fabric", re.compile("")),
    "strategy": ("strategy", re.compile("lightning")),
    "trainer": ("trainer", re.compile("lightning|transformers")),
    "module": ("lightning_module", re.compile("lightning")),
    "engine": ("engine", re.compile("deepspeed")),
}
"""By the last word of a variable's name: its kind, if the file mentions the library."""
IMPORTS = {
    "dist": "torch.distributed",
    "dcp": "torch.distributed.checkpoint",
    "FSDP": "torch.distributed.fsdp.FullyShardedDataParallel",
    "DDP": "torch.nn.parallel.DistributedDataParallel",
    "Accelerator": "accelerate.Accelerator",
}
"""For a paste that lacks its imports."""

BATCHES = re.compile(r"(?i)(?:loader|batches|(?<![a-z])dl)s?$")
BATCH = {"batch"}
MODEL = re.compile(r"(?i)model|net$|criterion|loss")
SOUNDS_COLLECTIVE = re.compile(r"barrier|all_?reduce|all_?gather|wait_for_everyone")
SOUNDS_AGREED = re.compile(r"(?i)reduce|gather|broadcast|sync|across|dist_(?:mean|sum|max|min)")
