"""The fix for each cause, in a sentence or two. A key with a colon is for one kind of the cause, or one framework."""

from ..timeline import Attempt
from .findings import Finding

_RERUN = "analyze the output of all ranks, with any dumps and stack files."
_FIXES = {
    "uneven_dataset": "Give every rank the same number of batches: use DistributedSampler, or stop at the smallest count.",
    "uneven_dataset:join": "Give every rank the same number of batches. To evaluate on uneven data, call model.module(x), outside Join.",
    "uneven_dataset:transformers": "Give every rank the same number of batches. With an IterableDataset, set max_steps below the shortest shard's length.",
    "uneven_dataset:lightning": "Give every rank the same number of batches. With an IterableDataset, set Trainer(limit_train_batches=...) to the shortest shard's length.",
    "uneven_dataset:accelerate": "Give every rank the same number of batches: pass the loader through accelerator.prepare(), with even_batches=True.",
    "rank0_only_barrier": "Move the barrier out of the rank-0 branch: guard only the file write, and let every rank reach the barrier.",
    "rank0_only_barrier:transformers": "Call trainer.save_model() and anything else that waits on every rank; the Trainer writes only on the main one.",
    "rank0_only_barrier:lightning": "Call trainer.save_checkpoint() on every rank, outside any is_global_zero or @rank_zero_only guard.",
    "rank0_only_barrier:deepspeed": "Call engine.save_checkpoint() on every rank, outside any rank-0 guard.",
    "rank0_only_barrier:accelerate": "Call accelerator.wait_for_everyone() and save_state() on every rank, outside `if accelerator.is_main_process`.",
    "evaluate_exception": "Fix that exception. If evaluation may fail, let all ranks agree on it with an all-reduce outside the try.",
    "conditional_collective": "Make every rank call the same collectives in the same order: decide branches together, by all-reducing the condition.",
    "conditional_collective:fsdp": "Call state_dict() and every other collective on all ranks; guard only the file write.",
    "divergent_graph": "Run the same modules on every rank in each step. For parameters that DDP may skip, pass find_unused_parameters=True.",
    "divergent_graph:deepspeed": "Run the same modules on every rank in each step: feed skipped branches a dummy input, or mark them with set_z3_leaf_modules().",
    "divergent_graph:fsdp": "Run the same wrapped modules on every rank in each step: feed skipped branches a dummy input.",
    "divergent_graph:lightning": 'Run the same modules on every rank in each step, or use strategy="ddp_find_unused_parameters_true".',
    "shape_mismatch": "Pad tensors to one shape and type on all ranks before the collective, or use all_gather_object.",
    "shape_mismatch:parameter_differs": "Build the same model on every rank: take sizes from the configuration, never from a rank's own data.",
    "shape_mismatch:models_differ": "Build the same model on every rank. A count of 0 or an absurd one points at a broken transport instead.",
    "shape_mismatch:accelerate": "Call accelerator.pad_across_processes() on the tensors before you gather them.",
    "slow_rank": f"Look at what only that rank does: saving, logging, evaluation, data loading. If it hangs again, {_RERUN}",
    "slow_rank:raise_timeout": "Raise the timeout, or move that work out of the training job or spread it over all ranks.",
    "slow_rank:fix_code": "Find out why that line does not return: a slow or hung file system, a lock, or a dead data-loader worker.",
    "early_exit": "Let all ranks decide together when to stop, by all-reducing the condition, and end with a barrier.",
    "rank_exception": "Fix that exception. The other ranks' errors only follow from it.",
    "gpu_out_of_memory": "Use less GPU memory: a smaller batch or sequence, activation checkpointing, or more sharding. Check that no other process is on that GPU.",
    "host_out_of_memory": "Ask for more host memory (sbatch --mem), or use fewer data-loader workers and load the checkpoint once to a node.",
    "process_crash": "Run `dmesg -T` on that host for an out-of-memory kill or a fault, and rerun with PYTHONFAULTHANDLER=1 to see the crashing line.",
    "cuda_error": "Rerun with CUDA_LAUNCH_BLOCKING=1 to get the true line, and check indices and labels. If one GPU repeats it, look for an Xid in `dmesg -T`.",
    "gpu_hardware": "Restart from the last checkpoint on other hardware, and send the operators that host's `dmesg -T` and `nvidia-smi -q`.",
    "network_fault": "Restart from the last checkpoint. If it repeats, have the links of the hosts at both ends checked.",
    "transport_setup": "Rerun with NCCL_DEBUG=INFO, and check NCCL_SOCKET_IFNAME, the firewall, and that all nodes have one driver and NCCL version.",
    "transport_setup:first_collective": "Run those experiments: the one that cures the hang names what to repair.",
    "transport_setup:shared_memory_full": "Enlarge /dev/shm: docker run --shm-size=16g, or a Memory-backed emptyDir in Kubernetes.",
    "transport_setup:loader_shared_memory": "Enlarge /dev/shm: docker run --shm-size=16g, or a Memory-backed emptyDir in Kubernetes.",
    "transport_setup:memory_not_pinned": "Lift the locked-memory limit: ulimit -l unlimited, or docker run --ulimit memlock=-1.",
    "transport_setup:no_interface": "Set NCCL_SOCKET_IFNAME to an interface that `ip addr` shows on every node.",
    "node_failure": "Restart from the last checkpoint without that node.",
    "device_assignment": "Call torch.cuda.set_device(int(os.environ['LOCAL_RANK'])) before any other CUDA call, and start no more ranks than a node has GPUs.",
    "rendezvous_failure": "Check that every node started, with one MASTER_ADDR, port and world size, and read the missing ranks' own logs.",
    "rendezvous_failure:port_in_use": "Choose a free port (torchrun --master-port), or stop the earlier job that still holds this one.",
    "external_kill": "Restart from the last checkpoint. The job itself needs no fix.",
    "external_kill:time_limit": "Ask for more time (sbatch --time), or save checkpoints and resume from the last.",
    "external_kill:hangup": "Run the job under tmux or a scheduler: torchrun ends on SIGHUP even under nohup.",
    "undetermined": f"Run it again, then {_RERUN}",
    "undetermined:frozen": f"If the job is still there, run `py-spy dump --pid PID` for each rank now. Then {_RERUN}",
    "no_failure": "If the job did fail, add the other ranks' output and the scheduler's.",
    "no_failure:completed": "Nothing to do.",
    "no_failure:unfinished": "Nothing to do.",
}  # fmt: skip
_FRAMEWORKS = ("transformers", "lightning", "deepspeed", "fsdp", "accelerate")


def fix_for(attempt: Attempt, finding: Finding) -> str:
    frameworks = [name for name in _FRAMEWORKS if name in attempt.frameworks]
    keys = (f"{finding.cause}:{variety}" for variety in (finding.kind, finding.action, finding.outcome, *frameworks))
    fix = next((_FIXES[key] for key in keys if key in _FIXES), _FIXES[finding.cause])
    if finding.action == "collect_more" and finding.cause not in ("undetermined", "slow_rank", "process_crash"):
        return f"If this cause is right, {fix[0].lower()}{fix[1:]} To be sure, run it again and {_RERUN}"
    return fix
