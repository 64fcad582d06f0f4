"""The calls whose results differ between ranks, and those that only pass on what they are given."""

import re

from ..model import Source

_Origin = tuple[Source, str]
_CLOCK: _Origin = ("clock", "each rank reads its own clock")
_MEMORY: _Origin = ("machine", "each rank reads its own memory")
_HOST: _Origin = ("machine", "each process has its own")

VARYING: dict[str, _Origin] = {
    **dict.fromkeys(
        ("time.time", "time.monotonic", "time.perf_counter", "time.time_ns", "timeit.default_timer"), _CLOCK
    ),
    **dict.fromkeys(("datetime.datetime.now", "datetime.datetime.utcnow"), _CLOCK),
    **{
        f"torch.cuda.{name}": _MEMORY
        for name in (
            "mem_get_info",
            "memory_allocated",
            "memory_reserved",
            "max_memory_allocated",
            "max_memory_reserved",
        )
    },
    **dict.fromkeys(("psutil.virtual_memory", "shutil.disk_usage"), _MEMORY),
    **dict.fromkeys(("socket.gethostname", "os.getpid", "uuid.uuid4"), _HOST),
}
LISTS_FILES = {"listdir", "glob", "iterdir"}
FILE_TESTS = {"exists", "isfile", "isdir", "is_file", "is_dir", *LISTS_FILES}
WRITES_FILES = re.compile(
    r"mkdir|makedirs|save|write|download|dump|copytree|copyfile|touch|rmtree|remove|unlink|rename|extract"
)
TOGGLES_A_FILE = {"unlink", "remove", "touch", "rename"}
READS_FILES = {"load", "loadtxt", "open", "read_csv", "read_parquet", "read_json", "load_from_disk", "memmap"}

RANDOM = {
    "random": {"random", "randint", "randrange", "choice", "choices", "sample", "uniform", "gauss"},
    "numpy.random": {"rand", "randn", "random", "randint", "choice", "uniform", "normal", "permutation", "binomial"},
    "torch": {"rand", "randn", "randint", "randperm", "rand_like", "randn_like", "bernoulli", "multinomial"},
}
"""By the module whose one generator they draw from."""
SEEDS = {"random.seed": ("random",), "numpy.random.seed": ("numpy.random",), "torch.manual_seed": ("torch",)}
GENERATORS = {"default_rng", "RandomState", "Random", "manual_seed"}
"""They give a generator of its own, by a seed."""
SEEDS_ALL = {"set_seed", "seed_everything", "set_random_seed"}

TRANSPARENT = (
    "torch", "numpy", "math", "statistics", "itertools", "collections", "json", "copy", "os", "pathlib", "datetime",
    "sklearn", "tqdm", "random",
)  # fmt: skip
"""Outside `torch.distributed`, these surely hide no collective."""
PLACEMENT = {
    "device",
    "device_ids",
    "device_id",
    "output_device",
    "map_location",
    "disable",
    "desc",
    "position",
    "dtype",
}
"""Keywords that differ between ranks without changing a result."""
ALIKE_EVERYWHERE = {
    "isinstance", "hasattr", "callable", "type", "device", "dtype", "ndim", "dim", "is_cuda", "requires_grad",
    "is_tensor", "is_floating_point", "zeros_like", "ones_like", "empty_like", "new_zeros", "new_ones", "parameters",
    "named_parameters", "config", "training",
}  # fmt: skip
"""They ask what a thing is, and not what it holds."""
SHAPE_AT = {
    **{f"torch.{name}": 0 for name in ("rand", "randn", "randperm", "zeros", "ones", "empty", "full")},
    **{f"numpy.{name}": 0 for name in ("random.rand", "random.randn", "zeros", "ones", "empty", "full")},
    "torch.randint": -1,
}
"""The position of the argument that alone gives the length of the result."""
SIZES = {"len", "size", "shape", "numel", "nelement"}
KEEPS_ITEMS = {
    "list", "tuple", "sorted", "reversed", "iter", "tqdm", "track", "deque", "dict", "copy", "deepcopy", "stack", "cat",
    "tensor", "as_tensor", "array", "from_numpy", "TensorDataset", "ConcatDataset", "BatchSampler", "chain",
    "SubsetRandomSampler", "batched", "from_list",
}  # fmt: skip
SELECTS = {"set", "unique", "nonzero", "masked_select", "filter", "Counter", "groupby"}
"""How many items they give depends on the items."""
GROWS = {"append", "extend", "add", "insert", "appendleft", "put", "update", "setdefault"}
CHANGES = {"add_", "copy_", "fill_", "mul_", "div_", "sub_", "set"}
LIMITS = {"take", "with_epoch", "select", "repeat", "cycle"}
"""How many items they give depends on their argument alone."""
SPLITS = {"split_dataset_by_node", "split_between_processes", "shard"}
"""They give this rank its part, without padding."""
CUTS = {"array_split", "tensor_split", "chunk"}
"""They give parts of unequal length, of which a rank takes its own."""
EVEN_SAMPLERS = {"DistributedSampler"}
