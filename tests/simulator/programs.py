"""The training script, as the actions that one rank takes. Every fault is planted here."""

from tests.simulator.engine import Call, Say, Stop, Synchronize

TORCH = "/opt/venv/lib/python3.10/site-packages/torch"
SCRIPT = "/workspace/train.py"
BUCKETS = (263_169, 6_563_840, 2_431_040)
SHARDS = (1_024_000, 787_456, 787_456)  # of each FSDP unit: an embedding and two equal blocks
ACTIVATIONS = 2_097_152

MAIN = (("main", SCRIPT, 140), ("<module>", SCRIPT, 171))
FORWARD = (
    ("_call_impl", f"{TORCH}/nn/modules/module.py", 1790),
    ("train_step", SCRIPT, 52),
    ("train_epoch", SCRIPT, 71),
)
FSDP = f"{TORCH}/distributed/fsdp/_runtime_utils.py"
DDP = f"{TORCH}/nn/parallel/distributed.py"
ENTRY_POINTS = {
    "all_reduce": ("all_reduce", 3068),
    "all_reduce_barrier": ("barrier", 5030),
    "broadcast": ("broadcast", 2906),
    "all_gather": ("all_gather", 3990),
    "_all_gather_base": ("all_gather_into_tensor", 4102),
    "_reduce_scatter_base": ("reduce_scatter_tensor", 4590),
    "send": ("send", 2490),
    "recv": ("recv", 2540),
}
UNUSED = (
    "RuntimeError: Expected to have finished reduction in the prior iteration before starting a new one. This error "
    "indicates that your module has parameters that were not used in producing loss.\n"
    "Parameter indices which did not receive grad for rank {rank}: 4 5"
)
ECC = (
    "RuntimeError: CUDA error: uncorrectable ECC error encountered\n"
    "CUDA kernel errors might be asynchronously reported at some other API call, so the stacktrace below might be "
    "incorrect.\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1."
)


def traceback_text(frames, error):
    lines = [f'  File "{file}", line {line}, in {function}' for function, file, line in reversed(frames)]
    return "\n".join(["Traceback (most recent call last):", *lines, error])


def in_main(line):
    return ("main", SCRIPT, line), MAIN[1]


class Script:
    def __init__(self, spec, rank, groups, struck):
        self.spec, self.rank, self.groups = spec, rank, groups
        self.world = groups["world"]
        self.fault = spec.fault if struck or (spec.fault == "link_stall" and rank == spec.rank) else None
        self.barrier_connected = not spec.since("2.11")

    def __iter__(self):
        spec = self.spec
        yield from self.set_up()
        for epoch in range(2):
            steps = spec.step if self.fault == "uneven_dataset" else spec.steps
            for step in range(steps):
                yield from self.train_step(epoch, step, self.fault if (epoch, step) == (0, spec.step) else None)
            if spec.epoch_barrier:
                yield from self.barrier(in_main(142))
            yield from self.evaluate(self.fault if epoch == 0 else None)
            if self.rank == 0:
                yield from self.say(f"saving checkpoint to ckpt/epoch_{epoch}.pt")
                if self.fault == "rank0_barrier":
                    yield from self.barrier((("save_checkpoint", SCRIPT, 112), *in_main(151)))
        yield from self.barrier(in_main(154))
        yield from self.say("training complete")
        yield Stop("finished")

    def call(self, group, name, numel, callers, **options):
        function, line = ENTRY_POINTS[name]
        entry = (function, f"{TORCH}/distributed/distributed_c10d.py", line)
        return Call(
            group, name, numel, (entry, ("wrapper", f"{TORCH}/distributed/c10d_logger.py", 83), *callers), **options
        )

    def barrier(self, callers):
        yield self.call(self.world, "all_reduce_barrier", 1, callers, connects=not self.barrier_connected)
        yield Synchronize()
        self.barrier_connected = True

    def say(self, text):
        if self.spec.progress == "all":
            yield Say(f"rank={self.rank} {text}")
        elif self.spec.progress == "rank0" and self.rank == 0:
            yield Say(text)

    def set_up(self):
        if self.spec.warm_barrier:
            yield from self.barrier(in_main(125))
        if self.spec.layout == "ddp":
            constructor = (("__init__", DDP, 858), *in_main(131))
            verify = (("_verify_param_shape_across_processes", f"{TORCH}/distributed/utils.py", 282), *constructor)
            yield Call(self.world, "all_gather", 1, verify)
            yield Call(self.world, "broadcast", 124, verify)
            yield Call(self.world, "broadcast", sum(BUCKETS), (("_sync_module_states", DDP, 311), *constructor))
        elif self.spec.layout == "3d":
            yield self.call(self.world, "broadcast", 3, in_main(128))
        yield Synchronize()

    def train_step(self, epoch, step, fault):
        spec = self.spec
        loop = (("train_epoch", SCRIPT, 71), *MAIN)
        yield from self.leave(fault, loop)
        data = self.groups.get("dp", self.world)
        if fault == "extra_collective":
            yield self.call(data, "broadcast", 16, (("train_epoch", SCRIPT, 68), *MAIN))
        yield from {"ddp": self.ddp_step, "fsdp": self.fsdp_step, "3d": self.parallel_step}[spec.layout](fault)
        if spec.fault == "shape_mismatch":
            numel = 24 if fault else 32
            yield self.call(
                data, "all_gather", numel, (("gather_predictions", SCRIPT, 41), ("train_epoch", SCRIPT, 73), *MAIN)
            )
        if (spec.reduce_loss or spec.fault == "skipped_collective") and fault != "skipped_collective":
            yield self.call(data, "all_reduce", 1, (("train_epoch", SCRIPT, 76), *MAIN))
        if (step + 1) % spec.log_every == 0:
            yield Synchronize()
            yield from self.say(f"epoch {epoch} step {step} loss {2.3 / (1 + epoch + step / 50):.3f}")
        if fault == "divergent_graph" and spec.layout == "ddp":
            frames = (("_pre_forward", DDP, 1584), ("forward", DDP, 1695), *FORWARD, *MAIN)
            yield Stop("raised", UNUSED.format(rank=self.rank), frames)

    def leave(self, fault, loop):
        """The faults that take a rank out of the job between two steps."""
        if fault == "slow_rank":
            yield Stop("stuck")
        elif fault == "early_exit":
            yield Synchronize()
            yield from self.say("target reached, stopping early")
            yield Stop("exited")
        elif fault == "exception":
            yield Stop("raised", "KeyError: 'label'", (("collate", "/workspace/data.py", 33), *loop))
        elif fault == "crash":
            yield Stop("crashed")
        elif fault == "ecc_error":
            yield Stop("raised", ECC, (("train_step", SCRIPT, 50), *loop))

    def ddp_step(self, fault):
        if self.spec.buffers:
            frames = (
                ("_sync_buffers", DDP, 2198),
                ("_pre_forward", DDP, 1602),
                ("forward", DDP, 1695),
                *FORWARD,
                *MAIN,
            )
            yield Call(self.world, "broadcast", 9600, frames)
            yield Call(self.world, "broadcast", 20, frames)
        # The reducer runs on autograd's thread, which has no Python frames. A bucket with an unused parameter never fills.
        for bucket in BUCKETS[:1] if fault == "divergent_graph" else BUCKETS:
            yield Call(self.world, "all_reduce", bucket, stalls=fault == "link_stall")

    def fsdp_step(self, fault):
        shards = SHARDS[:-1] if fault == "divergent_graph" else SHARDS
        forward = (
            ("_unshard", FSDP, 303),
            ("_pre_forward", FSDP, 382),
            ("forward", "/workspace/model.py", 88),
            *FORWARD,
            *MAIN,
        )
        for shard in shards:
            yield self.call(self.world, "_all_gather_base", shard, forward, stalls=fault == "link_stall")
        for shard in reversed(shards):
            yield self.call(
                self.world, "_all_gather_base", shard, (("_unshard", FSDP, 303), ("_pre_backward_hook", FSDP, 680))
            )
            reduce = (("_reduce_grad", FSDP, 852), ("_post_backward_hook", FSDP, 759))
            yield self.call(self.world, "_reduce_scatter_base", shard * self.spec.world, reduce)

    def parallel_step(self, fault):
        tensor, stages = self.groups["tp"], self.groups.get("pp")
        position = stages.index(self.rank) if stages else 0
        earlier = stages.ranks[position - 1] if position else None
        later = stages.ranks[position + 1] if stages and position + 1 < len(stages.ranks) else None
        step = (("train_step", SCRIPT, 55), ("train_epoch", SCRIPT, 71), *MAIN)
        passes = (
            ("forward", earlier, later, (("forward", "/workspace/layers.py", 61), *FORWARD, *MAIN)),
            ("backward", later, earlier, (("backward", "/workspace/layers.py", 74),)),
        )
        for direction, source, target, layer in passes:
            if source is not None:
                callers = ((f"recv_{direction}", "/workspace/pipeline.py", 30), *step)
                yield self.call(stages, "recv", ACTIVATIONS, callers, peer=source)
            for _ in range(1 if fault == "divergent_graph" else 2):
                yield self.call(tensor, "all_reduce", ACTIVATIONS, layer)
            if target is not None:
                callers = ((f"send_{direction}", "/workspace/pipeline.py", 44), *step)
                yield self.call(stages, "send", ACTIVATIONS, callers, peer=target)
        callers = (("reduce_gradients", SCRIPT, 33), *step)
        yield self.call(
            self.groups["dp"], "all_reduce", 40_000_000 + 4096 * position, callers, stalls=fault == "link_stall"
        )

    def evaluate(self, fault):
        yield from self.say("evaluating")
        if self.spec.layout == "fsdp":
            forward = (
                ("_unshard", FSDP, 303),
                ("_pre_forward", FSDP, 382),
                FORWARD[0],
                ("evaluate", SCRIPT, 91),
                *in_main(145),
            )
            for shard in SHARDS:
                yield self.call(self.world, "_all_gather_base", shard, forward)
        frames = (("evaluate", SCRIPT, 93), *in_main(145))
        error = "IndexError: index 10 is out of bounds for dimension 0 with size 10"
        if fault == "evaluation_raised":
            yield Stop("raised", error, frames)
        elif fault == "evaluation_swallowed":
            if self.spec.logs_swallowed:
                yield Say(f"rank={self.rank} evaluation failed, continuing", traceback_text(frames[:-1], error))
            return
        yield self.call(
            self.world, "all_reduce", 1 + self.spec.seed // 2 % 2, (("evaluate", SCRIPT, 97), *in_main(145))
        )
        yield Synchronize()
        yield from self.say("validation accuracy 0.412")
