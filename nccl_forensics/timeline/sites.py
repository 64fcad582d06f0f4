"""What a Python stack says about where a rank stood."""

import functools
import itertools
import re
from typing import Literal, NamedTuple

from ..events import Frame

_LIBRARY = re.compile(
    r"(?:site|dist)-packages/|/lib/python3|^<(?:frozen|string)|/bin/[\w-]+$|/nccl_forensics_recorder/"
    r"|(?:^|/)(?:torch|accelerate|transformers|deepspeed|(?:pytorch_)?lightning|tqdm)/(?!examples)"
    r"|^(?:threading|queue|selectors|runpy|contextlib|socket|multiprocessing/\w+)\.py"
)
_LAUNCHER = re.compile(
    r"torch/distributed/(?:run|launch|launcher/api|elastic/(?:agent|rendezvous)/.*)\.py$"
    r"|accelerate/commands/launch\.py$|deepspeed/launcher/"
)
_READS_THE_GPU = re.compile(r"\.(?:item|cpu|tolist)\(\)|\.to\(|\.cuda\(")
_OPS = {
    "barrier": "BARRIER", "monitored_barrier": "BARRIER", "all_reduce": "ALLREDUCE", "broadcast": "BROADCAST",
    "broadcast_object_list": "BROADCAST", "all_gather": "ALLGATHER", "all_gather_object": "ALLGATHER",
    "all_gather_into_tensor": "_ALLGATHER_BASE", "reduce_scatter_tensor": "_REDUCE_SCATTER_BASE", "reduce": "REDUCE",
    "reduce_scatter": "REDUCE_SCATTER", "gather": "GATHER", "gather_object": "GATHER", "scatter": "SCATTER",
    "all_gather_single": "_ALLGATHER_BASE", "reduce_scatter_single": "_REDUCE_SCATTER_BASE",
    "all_to_all": "ALLTOALL", "all_to_all_single": "ALLTOALL", "send": "SEND", "recv": "RECV",
}  # fmt: skip
_LIBRARY_EVALUATION = {
    "evaluate", "_evaluate", "evaluation_loop", "prediction_loop", "prediction_step", "validation_step", "test_step",
    "run_evaluation", "_run_evaluate", "_evaluation_step", "_run_sanity_check", "evaluate_and_print_results",
}  # fmt: skip
_EVALUATION = {
    "eval", "evaluate", "evaluation", "validate", "validation", "valid", "val", "test", "predict", "score", "inference",
    "infer", "holdout", "heldout", "auc", "bleu", "perplexity", "benchmark",
}  # fmt: skip
# `train_and_evaluate` is the whole loop, and `validate_config` checks settings.
_NOT_EVALUATION = {
    "train",
    "is",
    "args",
    "config",
    "cfg",
    "input",
    "inputs",
    "kwargs",
    "path",
    "params",
    "get",
    "build",
}
_HELD_OUT_DATA = re.compile(r"(?<![a-z])(?:val|valid|eval|test|dev)_|_(?:val|eval|test)\b")
_IN_A_STEP = {
    "training_step", "train_step", "get_batch_samples", "on_train_batch_start", "on_train_batch_end", "on_step_end",
    "optimizer_step", "clip_grad_norm_", "before_train_iter", "after_train_iter", "before_step", "after_step",
}  # fmt: skip
_TRAINERS_LOOPS = {"_inner_training_loop", "_run_stage"}
_REPORTING = {"log", "logging", "report", "print", "monitor", "display", "show"}
_SAVING = {"save", "checkpoint", "ckpt", "snapshot"}
_NOT_SAVING = {"evaluate", "backward", "forward", "load", "resume", "restore"}
_STARTING = {"init_process_group", "_new_process_group_helper", "_create_c10d_store", "_store_based_barrier"}
_TEARING_DOWN = {"__del__", "_exit_function", "_run_finalizers", "_exitfunc", "destroy_process_group"}
_ENTRY_POINTS = {"<module>", "_run_module_as_main", "_bootstrap", "_wrap", "spawn_main", "run_path"}


Phase = Literal[
    "starting", "training", "step", "forward", "backward", "buffer_sync", "sharding", "gpu_sync", "loading", "new_pass",
    "epoch_end", "evaluation", "held_out_data", "metric", "saving", "subgroup", "teardown", "trainers_own", "reporting",
]  # fmt: skip
_NO_EVALUATION: tuple[Phase, ...] = ("forward", "step", "saving", "reporting")
_UPDATING = {"update", "step", "ema", "sync", "gather", "reduce", "clip", "broadcast", "average", "init", "train"}
_MOST_TELLING: tuple[Phase, ...] = ("starting", "saving", "evaluation", "loading", "backward", "forward")


class Site(NamedTuple):
    op: str | None = None
    """The torch.distributed call in the stack."""
    phases: frozenset[Phase] = frozenset()
    user_frames: tuple[Frame, ...] = ()
    is_launcher: bool = False
    from_entry_point: bool = False
    """A traceback that a handler prints starts at the handler, not at the program's entry point."""

    @property
    def phase(self) -> Phase | None:
        return next((phase for phase in _MOST_TELLING if phase in self.phases), None)

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for two ranks at one place in the program."""
        return *((frame.function, frame.line) for frame in self.user_frames), self.op, self.phases

    @property
    def communicates(self) -> bool:
        return self.op is not None or bool(self.phases & {"backward", "buffer_sync", "sharding", "gpu_sync"})


def is_library(frame: Frame) -> bool:
    return bool(_LIBRARY.search(frame.file.replace("\\", "/")))


@functools.lru_cache(4096)
def site_of(frames: tuple[Frame, ...]) -> Site:
    if not frames:
        return Site()
    user_frames = tuple(frame for frame in frames if not is_library(frame))
    from_entry_point = frames[0].function in _ENTRY_POINTS or frames[0].file.endswith("errors/__init__.py")
    return Site(_op(frames), _all_phases(frames, user_frames), user_frames, _is_launcher(frames), from_entry_point)


def _op(frames: tuple[Frame, ...]) -> str | None:
    return next(
        (_OPS[f.function] for f in frames if f.function in _OPS and f.file.endswith("distributed_c10d.py")), None
    )


def _is_launcher(frames: tuple[Frame, ...]) -> bool:
    spawning = frames[-1].file.endswith("multiprocessing/spawn.py") and frames[-1].function == "join"
    return spawning or any(_LAUNCHER.search(frame.file) for frame in frames)


def _all_phases(frames: tuple[Frame, ...], user_frames: tuple[Frame, ...]) -> frozenset[Phase]:
    phases = {phase for frame in frames for phase in _phases(frame)}
    if _READS_THE_GPU.search(frames[-1].source) and not phases & {"loading", "saving"}:
        phases.add("gpu_sync")
        # On NCCL backward returns at once, and a training step waits for its gradients where it next reads a value.
        if "training" in phases and "evaluation" not in phases:
            phases.add("backward")
    if user_frames and _names_held_out_data(user_frames[-1].source):
        phases.add("held_out_data")
    validates_in_training = "training" in phases and any(frame.function == "validate" for frame in frames)
    if validates_in_training or _is_without_gradients(frames):
        phases.add("evaluation")
    return frozenset(phases | _in_a_trainer(frames))


def _is_without_gradients(frames: tuple[Frame, ...]) -> bool:
    """A function of the program's under `@torch.no_grad()` evaluates, unless it is part of a step, a log or a save."""
    for index, (frame, inner) in enumerate(itertools.pairwise(frames)):
        if frame.function == "decorate_context" and (not is_library(inner) or inner.function in _EVALUATION):
            around = {phase for each in frames[: index + 2] for phase in _phases(each)}
            return around.isdisjoint(_NO_EVALUATION) and _UPDATING.isdisjoint(inner.function.lower().split("_"))
    return False


def _in_a_trainer(frames: tuple[Frame, ...]) -> set[Phase]:
    """The call is a trainer's own if its loop made it with no code of the program's in between."""
    inner = itertools.takewhile(is_library, reversed(frames))
    return {"trainers_own"} if any(frame.function in _TRAINERS_LOOPS for frame in inner) else set()


def _names_held_out_data(source: str) -> bool:
    """Evaluation that has no function of its own shows only in the names of its variables."""
    return bool(_HELD_OUT_DATA.search(source)) and "train" not in source and "fit(" not in source


def _evaluates(frame: Frame, name: str, words: set[str]) -> bool:
    if name in _LIBRARY_EVALUATION or name == "compute_metrics" or frame.file.endswith("evaluation_loop.py"):
        return True
    return not is_library(frame) and bool(words & _EVALUATION) and not words & _NOT_EVALUATION


def _saves(name: str, words: set[str], library: bool) -> bool:
    """In libraries "checkpoint" is also the recomputing of activations."""
    return name == "state_dict" or bool(words & ({"save"} if library else _SAVING) and not words & _NOT_SAVING)


@functools.lru_cache(16384)
def _phases(frame: Frame) -> tuple[Phase, ...]:
    name = frame.function.rpartition(".")[2]
    words, file, library = set(name.lower().split("_")), frame.file, is_library(frame)
    signs: dict[Phase, bool] = {
        "starting": name in _STARTING,
        "evaluation": _evaluates(frame, name, words),
        "saving": _saves(name, words, library),
        "loading": "torch/utils/data/" in file or name == "__getitem__",
        "backward": name == "backward" or ".backward(" in frame.source,
        "training": bool(words & {"train", "training"}),
        "step": name in _IN_A_STEP,
        "epoch_end": name.endswith(("epoch_end", "train_end", "fit_end", "_finalize_training")),
        "metric": name == "_sync_ddp" or "torchmetrics/" in file,
        "forward": name == "forward",
        "buffer_sync": name in ("_sync_buffers", "_rebuild_buckets"),
        "sharding": "/fsdp/" in file or "runtime/zero/" in file,
        "new_pass": name == "synchronize_rng_state",
        "gpu_sync": name == "synchronize" and library,
        "reporting": not library and bool(words & _REPORTING),
        "subgroup": not library and "group=" in frame.source,
        "teardown": name in _TEARING_DOWN,
    }
    return tuple(phase for phase, shown in signs.items() if shown)
