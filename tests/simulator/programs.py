"""The training script, as the actions that one rank takes. Every fault is planted here."""

from tests.simulator.engine import Call, Compute, Say, Stop, Synchronize, Tick

TORCH = "/opt/venv/lib/python3.10/site-packages/torch"
SCRIPT = "/workspace/train.py"
BUCKETS = (263_169, 6_563_840, 2_431_040)
SHARDS = (1_024_000, 787_456, 787_456)  # of each FSDP unit: an embedding and two equal blocks
ACTIVATIONS = 2_097_152
SAVE_EVERY = 5
PREAMBLES = {"map": ("Map", 4000, " examples", 1000), "weights": ("Loading weights", 291, "it", 97)}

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
BAD_LABEL = "IndexError: index 10 is out of bounds for dimension 0 with size 10"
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


def with_bar(label, total, batches):
    """tqdm counts a batch when the CPU comes back for the next, and closes its bar however the loop is left."""
    done = 0
    yield Tick(label, done, total)
    for batch in batches:
        for action in batch:
            if isinstance(action, Stop) and action.how in ("raised", "exited"):
                yield Tick(label, done, total, closes=True)
            yield action
        done += 1
        yield Tick(label, done, total)
    yield Tick(label, done, total, closes=True)


class Script:
    def __init__(self, spec, rank, groups, struck):
        self.spec, self.rank, self.groups = spec, rank, groups
        self.world = groups["world"]
        self.fault = spec.fault if struck or (spec.fault == "link_stall" and rank == spec.rank) else None
        self.barrier_connected = not spec.since("2.11")

    def __iter__(self):
        spec = self.spec
        yield from self.set_up()
        for epoch in range(spec.epochs):
            yield from self.train_epoch(epoch)
            if spec.epoch_barrier:
                yield from self.barrier(in_main(142))
            yield from self.evaluate(epoch)
            if spec.saves == "epoch":
                yield from self.save(f"epoch_{epoch}", in_main(151), epoch >= spec.epoch)
        if spec.saves == "end":
            yield from self.save("final", in_main(153), True)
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

    def tag(self, text):
        return f"rank={self.rank} {text}" if self.spec.tagged else text

    def among(self, who):
        return who == "all" or (who == "rank0" and self.rank == 0)

    def say(self, text):
        if self.among(self.spec.progress):
            yield Say(self.tag(text) if self.spec.progress == "all" else text)

    def loop(self, label, total, batches):
        if self.among(self.spec.bars):
            return with_bar(label, len(batches) if self.spec.sized else total, batches)
        return (action for batch in batches for action in batch)

    def load_batch(self):
        if self.spec.step_seconds:
            yield Compute(self.spec.step_seconds)

    def runs_short(self, phase, epoch):
        return self.fault == "uneven_dataset" and self.spec.phase == phase and epoch >= self.spec.epoch

    def save(self, name, callers, faulty):
        """The barrier is on a branch that earlier saves do not take, such as the removal of old checkpoints."""
        if self.rank == 0:
            yield from self.say(f"saving checkpoint to ckpt/{name}.pt")
            if self.fault == "rank0_barrier" and faulty:
                yield from self.barrier((("save_checkpoint", SCRIPT, 112), *callers))

    def prepare(self):
        label, total, unit, stride = PREAMBLES[self.spec.preamble]
        for done in range(0, total + 1, stride):
            yield Tick(label, done, total, unit)
            yield Compute(0.8)
        yield Tick(label, total, total, unit, closes=True)

    def set_up(self):
        if self.spec.preamble:
            yield from self.prepare()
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

    def train_epoch(self, epoch):
        spec = self.spec
        steps = spec.step if self.runs_short("training", epoch) else spec.steps
        yield from self.loop(f"Epoch {epoch}", spec.steps, [self.train_step(epoch, step) for step in range(steps)])
        if spec.summaries:
            yield Synchronize()
            yield from self.say(f"epoch {epoch} finished: {steps} batches, mean loss {2.2 / (1 + epoch):.3f}")

    def train_step(self, epoch, step):
        spec = self.spec
        fault = self.fault if (epoch, step) == (spec.epoch, spec.step) else None
        if fault == "slow_rank" and spec.phase != "training":
            fault = None
        yield from self.load_batch()
        yield from self.leave(fault, (("train_epoch", SCRIPT, 71), *MAIN))
        data = self.groups.get("dp", self.world)
        if fault == "extra_collective":
            callers = (("train_epoch", SCRIPT, 68), *MAIN)
            yield from self.barrier(callers) if spec.stray == "barrier" else [self.call(data, "broadcast", 16, callers)]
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
            if spec.bars == "none":
                yield from self.say(f"epoch {epoch} step {step} loss {2.3 / (1 + epoch + step / 50):.3f}")
        if fault == "divergent_graph" and spec.layout == "ddp":
            frames = (("_pre_forward", DDP, 1584), ("forward", DDP, 1695), *FORWARD, *MAIN)
            yield Stop("raised", UNUSED.format(rank=self.rank), frames)
        done = epoch * spec.steps + step + 1
        if spec.saves == "step" and done % SAVE_EVERY == 0:
            # A fault planted after the last periodic save strikes at that save.
            due = min(spec.epoch * spec.steps + spec.step, spec.epochs * spec.steps // SAVE_EVERY * SAVE_EVERY)
            yield from self.save(f"step_{done}", (("train_epoch", SCRIPT, 80), *MAIN), done >= due)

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

    def sync_buffers(self, callers):
        frames = (("_sync_buffers", DDP, 2198), ("_pre_forward", DDP, 1602), ("forward", DDP, 1695), *callers)
        for numel in (9600, 20) if self.spec.buffers else ():
            yield Call(self.world, "broadcast", numel, frames)

    def ddp_step(self, fault):
        yield from self.sync_buffers((*FORWARD, *MAIN))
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

    def evaluate(self, epoch):
        spec = self.spec
        fault = self.fault if epoch == spec.epoch else None
        frames = (("evaluate", SCRIPT, 93), *in_main(145))
        total = spec.eval_steps or 1
        batches = [
            self.evaluation_step(step, fault if step == spec.step % total else None, frames)
            for step in range(total - self.runs_short("evaluation", epoch))
        ]
        yield from self.say("evaluating")
        for action in self.loop("Evaluating", total, batches) if spec.eval_steps else batches[0]:
            if fault == "evaluation_swallowed" and isinstance(action, Stop):
                yield from self.swallow(frames)
                return
            yield action
        yield self.call(self.world, "all_reduce", 1 + spec.seed // 2 % 2, (("evaluate", SCRIPT, 97), *in_main(145)))
        yield Synchronize()
        yield from self.say("validation accuracy 0.412")

    def evaluation_step(self, step, fault, frames):
        spec = self.spec
        forward = (FORWARD[0], ("evaluate", SCRIPT, 91), *in_main(145))
        yield from self.load_batch()
        if fault == "slow_rank" and spec.phase == "evaluation":
            yield Stop("stuck")
        if spec.layout == "fsdp":
            for shard in SHARDS:
                callers = (("_unshard", FSDP, 303), ("_pre_forward", FSDP, 382), *forward)
                yield self.call(self.world, "_all_gather_base", shard, callers)
        elif spec.layout == "ddp" and spec.eval_steps and step == 0:
            # DDP broadcasts if the previous forward had gradients, so only the first batch of an evaluation does.
            yield from self.sync_buffers(forward)
        if fault in ("evaluation_raised", "evaluation_swallowed"):
            yield Stop("raised", BAD_LABEL, frames)
        if spec.eval_steps:
            callers = (("evaluate", SCRIPT, 95), *in_main(145))
            yield self.call(self.groups.get("dp", self.world), "all_gather", 64, callers)
            yield Synchronize()

    def swallow(self, frames):
        if self.spec.logs_swallowed and self.spec.swallowed_traceback:
            yield Say(self.tag("evaluation failed, continuing"), traceback_text(frames[:-1], BAD_LABEL))
        elif self.spec.logs_swallowed:
            yield Say(self.tag(f"WARNING evaluation failed, continuing: {BAD_LABEL.partition(': ')[2]}"))
