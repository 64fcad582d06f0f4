"""What to simulate: the layout, the fault, the torch release and which evidence is kept."""

import random
from dataclasses import dataclass, replace

RELEASES = ("1.13", "2.1", "2.4", "2.6", "2.11", "2.14")

# The verdict of someone who could see the whole job.
CAUSES = {
    "uneven_dataset": "uneven_dataset",
    "rank0_barrier": "rank0_only_barrier",
    "evaluation_swallowed": "evaluate_exception",
    "evaluation_raised": "evaluate_exception",
    "extra_collective": "conditional_collective",
    "skipped_collective": "conditional_collective",
    "divergent_graph": "divergent_graph",
    "shape_mismatch": "shape_mismatch",
    "slow_rank": "slow_rank",
    "early_exit": "early_exit",
    "exception": "rank_exception",
    "crash": "process_crash",
    "ecc_error": "gpu_hardware",
    "link_stall": "network_fault",
    "none": "no_failure",
}
FAULTS = tuple(CAUSES)


@dataclass(frozen=True)
class Spec:
    fault: str = "none"
    rank: int = 0  # where the fault strikes
    also: tuple[int, ...] = ()  # further ranks whose data runs out, or that are slow
    epoch: int = 0  # when it strikes
    step: int = 3
    phase: str = "training"  # or evaluation: where data runs out, or a rank is slow
    stray: str = "broadcast"  # or barrier: the call that one rank adds
    epochs: int = 2
    steps: int = 6  # in an epoch
    eval_steps: int = 0  # batches whose predictions are gathered; with 0, evaluation is one pass and one metric
    saves: str = "epoch"  # rank 0 saves after each epoch, every so many steps (step), or after training (end)
    step_seconds: float = 0  # of CPU time in each batch
    layout: str = "ddp"  # ddp, fsdp or 3d (data, tensor and pipeline parallel)
    world: int = 4
    tensor: int = 2  # sizes of the 3d layout's groups; the rest of the world is data parallel
    pipeline: int = 2
    per_node: int = 8
    hosts: tuple[str, ...] = ()  # one for each node; numbered if empty
    torch: str = "2.11"
    files: str = "shared"  # shared, node or rank
    dumps: bool = False  # flight recorder dumps, from 2.4
    ring: int = 2000  # entries that the recorder keeps
    nccl_debug: str = ""  # INFO, or COLL for a line for each call as well
    progress: str = "all"  # which ranks print their steps: all, rank0 or none
    tagged: bool = True  # where every rank prints, its lines bear its rank
    clocks: bool = True  # lines begin with the time
    bars: str = "none"  # which ranks draw tqdm bars: all, rank0 or none. Bars take the place of step lines
    sized: bool = True  # a short shard's loader knows its length; if not, its bar stops short of the usual total
    summaries: bool = False  # a line at the end of each epoch
    preamble: str = ""  # map or weights: a bar on every rank before training
    log_every: int = 1  # reading the loss is what stops the CPU from running ahead
    buffers: bool = False  # DDP broadcasts buffers before each forward
    reduce_loss: bool = False  # a scalar all-reduce in each step, which a barrier can pair with
    epoch_barrier: bool = True
    warm_barrier: bool = True  # a barrier at start-up, so that later ones need not connect
    sockets: bool = False  # a rank notices that its neighbour in the ring has gone
    logs_swallowed: bool = True
    swallowed_traceback: bool = True  # if not, the caught error is one warning
    killed: str = ""  # time_limit or sigterm: what ends the job if it is still there after `silence` seconds
    silence: int = 3000
    timeout: int = 600
    start: float = 1_747_485_000.0  # seconds since 1970
    seed: int = 0

    def since(self, release):
        return RELEASES.index(self.torch) >= RELEASES.index(release)

    @property
    def nodes(self):
        return -(-self.world // self.per_node)

    def ranks_of(self, node):
        return range(node * self.per_node, min(self.world, (node + 1) * self.per_node))

    def host(self, rank):
        node = rank // self.per_node
        return self.hosts[node] if self.hosts else f"gpu{node + 1:02}"

    def pid(self, rank):
        """Containers number their processes alike, so nodes share pids in half of the jobs."""
        return 4100 + rank % self.per_node + (rank // self.per_node * 137 if self.seed % 2 else 0)

    @property
    def records(self):
        """Whether the flight recorder runs and a timeout asks every rank for a dump."""
        return self.since("2.11") or (self.dumps and self.since("2.4"))

    @property
    def struck(self):
        """The ranks that do something wrong."""
        if self.fault in ("none", "link_stall"):
            return frozenset()
        if self.fault == "rank0_barrier":
            return frozenset({0})
        ranks = {self.rank, *(self.also if self.fault in ("uneven_dataset", "slow_rank") else ())}
        if self.fault == "uneven_dataset" and self.layout == "3d":
            # All the ranks of one model replica read the same shard.
            replicas = {self.replica(rank) for rank in ranks}
            return frozenset(rank for rank in range(self.world) if self.replica(rank) in replicas)
        return frozenset(ranks)

    @property
    def replicas(self):
        return self.world // (self.tensor * self.pipeline)

    def replica(self, rank):
        return rank // self.tensor % self.replicas


def random_spec(seed, **fixed):
    """A job drawn from everything the simulator can do. Keywords fix fields; `hosts` also fixes the number of nodes."""
    draw = random.Random(seed)

    def pick(field, *choices):
        return fixed.get(field, draw.choice(choices))

    fault = pick("fault", *FAULTS)
    layout = pick("layout", "ddp", "ddp", "fsdp", "3d")
    per_node = pick("per_node", 2, 4, 4, 8, 8)
    tensor, pipeline = pick("tensor", 2, 2, 4), pick("pipeline", 1, 2, 2)
    if "hosts" in fixed:
        world = per_node * len(fixed["hosts"])
    elif layout == "3d":
        world = pick("world", *(tensor * pipeline * replicas for replicas in (2, 3, 4)))
    else:
        world = pick("world", *(per_node * nodes for nodes in (1, 1, 2, 2, 3, 4)))
    if layout == "3d" and (world % (tensor * pipeline) or world == tensor * pipeline):
        layout = "ddp"
    rank, also = pick("rank", *range(world)), ()
    if layout != "3d" and world > 2 and draw.random() < 0.25:
        # A short shard can be the rule and the long one the exception.
        count = draw.randint(1, world - 2) if fault == "uneven_dataset" else 1
        also = tuple(sorted(draw.sample([other for other in range(world) if other != rank], count)))
    spec = Spec(
        fault=fault,
        rank=rank,
        also=also,
        step=draw.randint(2, 5),
        world=world,
        tensor=tensor,
        pipeline=pipeline,
        per_node=per_node,
        torch=draw.choice(RELEASES),
        files=draw.choice(("shared", "node", "rank")),
        dumps=draw.random() < 0.4,
        ring=draw.choice((2000, 2000, 24)),
        nccl_debug=draw.choice(("", "", "", "INFO", "COLL")),
        progress=draw.choice(("all", "rank0", "none")),
        log_every=draw.choice((1, 1, 2, 4)),
        buffers=draw.random() < 0.4,
        reduce_loss=draw.random() < 0.4,
        epoch_barrier=draw.random() < 0.6,
        warm_barrier=draw.random() < 0.7,
        sockets=draw.random() < 0.3,
        logs_swallowed=draw.random() < 0.7,
        timeout=draw.choice((120, 600, 1800)),
        seed=seed,
    )
    return replace(spec, **{**_loop(draw, fault), **_output(draw), **_kill(draw), **fixed, "layout": layout})


def _loop(draw, fault):
    """The shape of the training loop, and the point in it at which the fault strikes."""
    epochs, steps = draw.choice((1, 2, 3, 3)), draw.choice((6, 6, 10, 16))
    epoch = draw.randrange(epochs)
    # A group connects at its first call, out of the watchdog's sight, so the job's first step is spared.
    step = draw.randrange(0 if epoch else 1, steps)
    if fault == "uneven_dataset":
        # Shards mostly differ by one batch, and from the first epoch unless they are drawn anew for each.
        epoch, step = draw.choice((0, epoch)), draw.choice((steps - 1, steps - 1, draw.randrange(2, steps)))
    phase = draw.choice(("training", "training", "evaluation"))
    return {
        "epochs": epochs,
        "steps": steps,
        "epoch": epoch,
        "step": step,
        "phase": phase,
        "stray": draw.choice(("broadcast", "broadcast", "barrier")),
        "eval_steps": draw.choice((3, 5) if phase == "evaluation" else (0, 0, 4)),
        "saves": draw.choice(("epoch", "step", "end")),
        "step_seconds": draw.choice((0, 0.3, 2)),
    }


def _output(draw):
    return {
        "tagged": draw.random() < 0.6,
        "clocks": draw.random() < 0.7,
        "bars": draw.choice(("none", "none", "rank0", "all")),
        "sized": draw.random() < 0.7,
        "summaries": draw.random() < 0.5,
        "preamble": draw.choice(("", "", "map", "weights")),
        "swallowed_traceback": draw.random() < 0.5,
    }


def _kill(draw):
    """Some jobs have so long a timeout that the scheduler or their owner ends them first."""
    if draw.random() >= 0.08:
        return {}
    return {"killed": draw.choice(("time_limit", "sigterm")), "silence": draw.randint(1200, 6000), "timeout": 7200}
