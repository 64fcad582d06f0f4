"""Each message of PyTorch, NCCL, the launchers and the frameworks counts for what its source means by it."""

import pytest

from nccl_forensics import analyze_text
from tests import lines
from tests.lines import BACKWARD, BARRIER, dump_signal, ending, init, nccl, steps, timeout, timeouts, traceback

PYTHON = "/usr/lib/python3.11/"
JOINED = "".join(init(rank, 4) for rank in range(4))
RETRY = "[W304 10:19:00.1 TCPStore.cpp:340] [c10d] TCP client failed to connect/validate to host head:29500 - retrying (try=0)\n"
OVERFLOW = (
    "[INFO] [loss_scaler.py:190:update_scale] [deepspeed] OVERFLOW! Rank 0 Skipping step. Attempted loss scale: 4096\n"
)
RANK_3_IS_IDLE = timeouts(range(3)) + dump_signal(3, 39, 39)
RANK_0_IN_A_BARRIER = timeout(0, numel=1) + timeouts([1, 2, 3]) + ending([-6] * 4)
RAY_WAITS = "(SynchronizationActor pid=90) The workers have been waiting for 60.00 s for the following ranks to join the `ray.train.report` call: [{}].\n"
SPAWNED = "[INFO] [launch.py:163:main] dist_world_size=3\n" + "".join(
    f"[INFO] [launch.py:256:main] process {700 + rank} spawned with command: ['python', '-u', 'train.py', '--local_rank={rank}']\n"
    for rank in range(3)
)
KILLING = "".join(f"[INFO] [launch.py:319:sigkill_handler] Killing subprocess {700 + rank}\n" for rank in range(3))
CHAIN = "\nDuring handling of the above exception, another exception occurred:\n\n"
ORPHAN = (
    'Traceback (most recent call last):\n  File "<string>", line 1, in <module>\n'
    f'  File "{PYTHON}multiprocessing/spawn.py", line 132, in _main\n    self = reduction.pickle.load(from_parent)\n'
    "EOFError: Ran out of input\n"
)
ONE_IS_MISSING = "RuntimeError: Timed out initializing process group in store based barrier on rank: {}, for key: k (world_size=3, worker_count=2, timeout=0:30:00)"


def raised(rank, error):
    return traceback(rank, error, (20, "train"))


def lost_peer(*ranks):
    return "".join(traceback(rank, lines.GLOO_CLOSED, (20, "train"), inner=BACKWARD) for rank in ranks)


def warning(text):
    return nccl(1, text, level="WARN")


def slurm(text):
    return f"slurmstepd: error: *** STEP 12.0 {text} ***\n"


def handled(error):
    return f'Traceback (most recent call last):\n  File "/work/train.py", line 12, in configure\n    load()\n{error}\n'


CASES = {
    # Witnesses of ranks that are out of step.
    "ZeRO-3's order check": (raised(1, "RuntimeError: Detected a disagreement on list contents between rank0 and rank1: "), "divergent_graph", [], "high"),
    "FSDP's order check": (raised(1, "RuntimeError: Forward order differs across ranks: rank 0 is all-gathering 1 parameters"), "divergent_graph", [], "high"),
    "DTensor's check": (raised(1, "ValueError: Inconsistent tensor metadata (including shape and stride) across ranks."), "shape_mismatch", [], "high"),
    "Horovod's check": (raised(1, "RuntimeError: Mismatched data types: One rank had type float32, but another rank had type float16."), "shape_mismatch", [], "high"),
    "any framework's check": (raised(1, "Exception: bad header, so the workers are out of sync"), "conditional_collective", [], "low"),
    "a check that kills the last rank before it speaks": (
        "".join(raised(rank, "AssertionError: step count differs across ranks") for rank in range(3)) + ending([1, 1, 1, -15]), "conditional_collective", [], "low"),
    "a check that only noticed another's error": (
        raised(0, "Exception: the workers are out of sync") + raised(1, "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB"), "gpu_out_of_memory", [1], "high"),
    "such words in a post": (RANK_3_IS_IDLE + "Maybe the ranks are out of sync\n", "slow_rank", [3], "medium"),
    "Join names the short rank": (
        raised(0, "RuntimeError: Detected at least one rank that exhausted inputs. Throwing across all ranks.") + raised(1, "RuntimeError: Rank 1 exhausted all inputs."),
        "uneven_dataset", [1], "high"),
    "Join's witness alone": (raised(0, "RuntimeError: Detected at least one rank that exhausted inputs."), "uneven_dataset", [], "high"),
    "a trainer's word for uneven data": ("Detected uneven batch counts: Rank 1 successfully reached monitoredBarrier, but received errors\n", "uneven_dataset", [], "low"),
    "Join's skew in a healthy job": (steps(3) + "UserWarning: Detected uneven input skew of greater than 1000.\n", "no_failure", [], "low"),
    # Lines that name laggards.
    "Ray's laggard": (RAY_WAITS.format(3), "slow_rank", [3], "medium"),
    "Ray's newest warning": (RAY_WAITS.format(3) + "\n" + RAY_WAITS.format(2), "slow_rank", [2], "medium"),
    "a laggard that came in the end": (steps(2) + RAY_WAITS.format(3) + steps(2, first=3), "no_failure", [], "low"),
    "Horovod's laggards": ("allreduce.loss [missing ranks: 1, 2]\n", "slow_rank", [1, 2], "medium"),
    "Horovod's coordinator is the laggard": ("[1,0]<stderr>:Missing ranks:\n[1,0]<stderr>:0: [allreduce.noname.4]\n", "slow_rank", [0], "medium"),
    "Horovod's rows for one call": ("Missing ranks:\n1: [allreduce.loss]\n3: [allreduce.loss]\n", "slow_rank", [1, 3], "medium"),
    "Horovod's ranks wait for each other": ("Missing ranks:\n0: [broadcast.flag]\n1: [allreduce.loss]\n", "conditional_collective", [], "low"),
    "a hang detector": (steps(3) + "Possible NCCL hang detected by the Ray Train NCCL hang detector callback!\n", "undetermined", [], "low"),
    "a rank that ncclras finds in another state": ("  Rank 5 has status INIT -- GPU 5 managed by process 4123 on node 10.0.0.7\n", "undetermined", [], "low"),
    "a worker stuck in the kernel": (JOINED + "[default] Worker pid=1002 stuck in uninterruptible sleep (D-state) for 300.2s\n", "slow_rank", [2], "medium"),
    "a loader that timed out": (raised(1, "RuntimeError: DataLoader timed out after 120 seconds") + lost_peer(0), "slow_rank", [1], "high"),
    "the laggard holds the GIL": (RANK_3_IS_IDLE + lines.head(3) + "[PG 0 Rank 3] Could not acquire GIL within 300 ms on exit\n", "slow_rank", [3], "medium"),
    "the barrier's own rank runs out of time": (
        traceback(0, "RuntimeError: Rank 0 timed out in monitoredBarrier after 2000 ms.", (20, "train"), inner=BARRIER)
        + traceback(1, "RuntimeError: Rank 1 successfully reached monitoredBarrier, but received errors", (20, "train"), inner=BARRIER), "undetermined", [], "low"),
    # Starting.
    "a retry that succeeded": (RETRY + JOINED, "no_failure", [], "low"),
    "a retry, and nothing more": (RETRY, "rendezvous_failure", [], "low"),
    "the last try": (RETRY.replace("retrying", "timed out"), "rendezvous_failure", [], "high"),
    "another program on the port": (raised(1, "torch.distributed.DistNetworkError: Ping failed, invalid value returned from server."), "rendezvous_failure", [], "low"),
    "Gloo's interface": (raised(1, "RuntimeError: [enforce fail at device.cc:84] ifa != nullptr. Unable to find address for: eth9"), "transport_setup", [], "high"),
    "NCCL's connect in lower case": (warning("socketStartConnect: connect to 10.0.0.8<4011> failed : Network is unreachable"), "transport_setup", [], "medium"),
    "NCCL's connect is tried again": (nccl(1, "socketPollConnect: connect to 10.0.0.8<4011> returned Connection refused, retrying (1/34)") + JOINED, "no_failure", [], "low"),
    "no transport": (warning("No transport found for rank 3[4c000] -> rank 8[1b000]"), "transport_setup", [], "high"),
    "IMEX": (warning("MNNVL (cliqueSize 8) is available but not working on this system."), "transport_setup", [], "high"),
    # NCCL in mid-run.
    "an invalid argument": (steps(3) + raised(1, "RuntimeError: NCCL error in: a.cpp:1, invalid argument, NCCL version 2.21.5"), "rank_exception", [1], "low"),
    "an invalid root": (JOINED + steps(3) + warning("Broadcast : invalid root 9 (root should be in the 0..4 range)"), "rank_exception", [1], "high"),
    "invalid usage": (steps(3) + raised(1, "RuntimeError: NCCL error in: a.cpp:1, invalid usage, NCCL version 2.21.5"), "rank_exception", [], "low"),
    "a socket that timed out": (warning("Call to recv from 10.0.0.8<4011> failed : Connection timed out"), "network_fault", [], "medium"),
    "Gloo's socket that timed out": (raised(0, "RuntimeError: [/src/gloo/transport/tcp/pair.cc:537] Read error [10.0.0.2]:4189: Connection timed out"), "network_fault", [], "medium"),
    "a send to a peer that ended": (warning("Call to send to 10.0.0.8<4011> failed : Broken pipe"), "undetermined", [], "low"),
    # Launchers and schedulers.
    "DeepSpeed's SIGKILL while others wait": (SPAWNED + lost_peer(0, 1) + KILLING + "['python'] exits with return code = -9\n", "process_crash", [], "medium"),
    "DeepSpeed's worker that left": (SPAWNED + "[INFO] [launch.py:351:main] Process 702 exits successfully.\n" + lost_peer(0, 1), "uneven_dataset", [2], "low"),
    "DeepSpeed is signalled": (steps(3) + KILLING + "[INFO] [launch.py:328:sigkill_handler] Main process received SIGTERM, exiting\n", "external_kill", [], "medium"),
    "Megatron's time budget": (steps(3) + "[exiting program after 59.5 minutes] datetime: 2026-03-04 10:21:00\n", "no_failure", [], "high"),
    "vLLM's exit code": ("Worker proc VllmWorker-2 died unexpectedly (exit code: -11), shutting down executor.\n", "process_crash", [], "high"),
    "a failed Slurm step": (steps(3) + slurm("ON gpu07 FAILED (non-zero exit code or other failure mode)"), "undetermined", [], "low"),
    # Signals from outside.
    "a handler's Ctrl-C, then timeouts": (steps(3) + "Keyboard interrupt: leaving\n" + timeouts([1, 2, 3]), "external_kill", [], "medium"),
    "a handler's Ctrl-C in a hang": (
        "2026-03-04 10:38:00 Keyboard interrupt: leaving\n" + RANK_3_IS_IDLE, "slow_rank", [3], "medium"),
    "Ctrl-C breaks a lock": (
        steps(3) + raised(None, "KeyboardInterrupt") + CHAIN + raised(None, "RuntimeError: release unlocked lock") + timeouts([0, 1]), "external_kill", [], "medium"),
    "the parent of mp.spawn is terminated": ("Terminated\n" + ORPHAN + raised(0, ONE_IS_MISSING.format(0)), "external_kill", [], "medium"),
    "a job that is terminated": (steps(3) + "Terminated\n", "external_kill", [], "medium"),
    "a helper is terminated at the start": ("Terminated\n" + raised(1, "KeyError: 3"), "rank_exception", [1], "high"),
    "a helper is terminated at the end": (steps(3) + "Training complete\nTerminated\n", "no_failure", [], "high"),
    "a torn abort after timeouts": (RANK_3_IS_IDLE + "Fatal Python error: Aborted17 in run\n", "slow_rank", [3], "medium"),
    # Chains.
    "a timeout raised again in other words": (
        traceback(0, lines.GLOO_TIMEOUT, (20, "train"), inner=BACKWARD) + CHAIN.replace("\nD", "\n[rank0]: D") + raised(0, "RuntimeError: step failed"), "undetermined", [], "low"),
}  # fmt: skip


@pytest.mark.parametrize(("log", "cause", "culprits", "confidence"), CASES.values(), ids=CASES)
def test_verdict(log, cause, culprits, confidence):
    verdict = analyze_text(log).verdict
    assert (verdict.cause, verdict.culprit_ranks, verdict.confidence) == (cause, culprits, confidence)


def test_an_overflow_is_no_decision_of_rank_0():
    plain, noisy = (analyze_text(steps(3) + extra + RANK_0_IN_A_BARRIER).verdict for extra in ("", OVERFLOW))
    assert (noisy.cause, noisy.confidence) == (plain.cause, plain.confidence)
    assert noisy.cause == "rank0_only_barrier"


@pytest.mark.parametrize(
    ("text", "action", "hosts"),
    [
        ("Got non-fatal async event: port error(10)", "exclude_and_retry", ["gpu07"]),
        ("async fatal event: local catastrophic error", "exclude_and_retry", ["gpu07"]),
        ("async fatal event on QP (0x7f10): local access violation work queue error", "retry", []),
    ],
)
def test_only_a_failed_port_or_card_excludes_its_host(text, action, hosts):
    verdict = analyze_text(warning(f"NET/IB : mlx5_2:1 {text}")).verdict
    assert (verdict.cause, verdict.action, verdict.exclude_hosts) == ("network_fault", action, hosts)


def test_a_process_that_slurm_cannot_kill_names_its_host_unless_something_failed_first():
    line = slurm("STEPD TERMINATED ON gpu08 AT 2026-03-04T10:50:00 DUE TO JOB NOT ENDING WITH SIGNALS")
    alone, later = analyze_text(steps(3) + line).verdict, analyze_text(RANK_3_IS_IDLE + line).verdict
    assert (alone.cause, alone.confidence, alone.exclude_hosts) == ("node_failure", "low", ["gpu08"])
    assert (later.cause, later.exclude_hosts) == ("slow_rank", [])


@pytest.mark.parametrize("row", ["launched up to operation 911", "not launched any operations"])
def test_ncclras_lists_equal_laggards_below_their_row(row):
    members = "".join(
        f"  Rank {rank} -- GPU {rank} managed by process {1000 + rank} on node 10.0.0.7\n" for rank in (2, 5)
    )
    ras = f"  Communicator ranks have different AllReduce operation counts\n  6 ranks have launched up to operation 912\n  2 ranks have {row}\n"
    verdict = analyze_text("".join(init(rank, 8) for rank in range(8)) + ras + members).verdict
    assert (verdict.cause, verdict.culprit_ranks, verdict.suspect_ranks) == ("undetermined", [], [2, 5])


def test_a_slurm_step_is_no_training_step():
    report = analyze_text(steps(7) + "srun: launching STEP 12.0\n" + RANK_3_IS_IDLE)
    assert "step 7" in str(report)


def test_deepspeed_kills_the_dead_too():
    report = analyze_text(SPAWNED + timeouts([0, 1]) + KILLING + "['python'] exits with return code = -6\n")
    assert (report.verdict.culprit_ranks, report.verdict.confidence) == ([2], "low")
    assert "still alive" not in str(report)


def test_the_rank_that_a_signal_ended_is_only_a_suspect():
    verdict = analyze_text(steps(3) + "Keyboard interrupt: leaving\n" + timeouts([1, 2, 3])).verdict
    assert (verdict.suspect_ranks, verdict.scope) == ([0], "unknown")


@pytest.mark.parametrize("prefix", ["", "[rank1]: "])
def test_the_first_error_of_a_chain_survives_a_cut(prefix):
    chain = handled("KeyError: 'eval_loss'") + CHAIN + raised(None, "").rstrip() + "\n"
    verdict = analyze_text("".join(prefix + line for line in chain.splitlines(keepends=True))).verdict
    assert (verdict.cause, verdict.location.line) == ("rank_exception", 12)
    assert "raised KeyError: 'eval_loss'" in verdict.summary


def test_the_error_that_killed_a_missing_rank_is_shown():
    log = handled("ValueError: duplicate key") + "".join(raised(rank, ONE_IS_MISSING.format(rank)) for rank in (0, 2))
    verdict = analyze_text(log).verdict
    assert (verdict.cause, verdict.culprit_ranks, verdict.confidence) == ("rendezvous_failure", [1], "high")
    assert "ValueError: duplicate key" in verdict.summary
    assert "ValueError: duplicate key" in [each.text for each in verdict.evidence]


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("Since `find_unused_parameters=True` is enabled, this likely means", "Let every output of forward()"),
        ("This error indicates that your training graph has changed in this iteration", "Remove static_graph=True"),
    ],
)
def test_ddp_gets_the_fix_that_fits_its_message(text, fix):
    report = analyze_text(
        raised(1, f"RuntimeError: Expected to have finished reduction in the prior iteration. {text}")
    )
    assert (report.verdict.cause, report.verdict.culprit_ranks) == ("divergent_graph", [1])
    assert fix in " ".join(str(report).split())
