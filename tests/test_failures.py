"""Primary errors against their echoes, kills from outside, and healthy logs full of alarming words."""

import pytest

from nccl_forensics import analyze, analyze_text
from tests import lines
from tests.lines import BACKWARD, BARRIER, GLOO_CLOSED, ending, init, nccl, steps, timeouts, traceback

OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
TIME_LIMIT = "slurmstepd: error: *** JOB 31 ON gpu07 CANCELLED AT 2026-03-04T{} DUE TO TIME LIMIT ***\n"
CTRL_C = "W0304 10:20:07.000000 900 torch/distributed/elastic/agent/server/api.py:7] Received 2 death signal, shutting down workers\n"
TWO_NODES = "".join(init(rank, 4, f"gpu0{7 + rank // 2}") for rank in range(4))
SUMMARY_TRACEBACK = "  traceback : " + traceback(None, OUT_OF_MEMORY, (20, "train")).replace("\n", "\n  ")
IB_ERROR = "NET/IB: Got completion from peer 10.0.0.9<4011> with status=12 opcode=0 len=0 vendor err 129"


def raised(rank, error, function="train"):
    return traceback(rank, error, (20, function))


def lost_peer(*ranks):
    return "".join(traceback(rank, GLOO_CLOSED, (20, "train"), inner=BACKWARD) for rank in ranks)


def interrupted(rank, *frames, inner=()):
    return traceback(rank, "KeyboardInterrupt", *frames, inner=inner)


def xid(code, host="gpu08", time="10:30:00"):
    return f"Mar  4 {time} {host} kernel: NVRM: Xid (PCI:0000:1e:00): {code}, pid='<unknown>', name=<unknown>\n"


CASES = {
    "memory, then timeouts": (raised(2, OUT_OF_MEMORY) + timeouts([0, 1, 3]), "gpu_out_of_memory", [2]),
    "an error printed after its echoes": (lost_peer(0, 2) + raised(1, "KeyError: 3"), "rank_exception", [1]),
    "every rank alike": ("".join(raised(r, OUT_OF_MEMORY) for r in range(4)) + ending([1] * 4), "gpu_out_of_memory", []),
    "several raise and the rest are killed": (raised(1, "KeyError: 3") + raised(2, "KeyError: 3") + ending([-15, 1, 1, -15]), "rank_exception", []),
    "only in the summary": (ending([-15, 1], first_rank=8) + SUMMARY_TRACEBACK, "gpu_out_of_memory", [9]),
    "no prefix, but one rank failed": (raised(None, "RuntimeError: CUDA error: invalid device ordinal") + ending([-15, 1]), "device_assignment", [1]),
    "settings that are validated": (raised(1, "ValueError: no", "validate_config"), "rank_exception", [1]),
    "the watchdog meets a CUDA error": (
        lines.head(1) + "[PG 0 Rank 1] Process group watchdog thread terminated with exception: CUDA error: an illegal memory access\n" + ending([-15, -6]),
        "cuda_error", [1]),
    "ROCm": ("Memory access fault by GPU node-9 (Agent handle: 0x5a10) on address 0x7f10.\n", "cuda_error", []),
    "ECC": (raised(1, "RuntimeError: CUDA error: uncorrectable ECC error encountered"), "gpu_hardware", [1]),
    "a neighbour's NVLink": (raised(1, "RuntimeError: CUDA error: Invalid access of peer GPU memory over nvlink"), "gpu_hardware", []),
    "Slurm's word after a summary is nobody's": (
        ending([-15, -9], "gpu08", 2) + timeouts([0, 1]) + ending([-6, -15]) + "slurmstepd: error: Detected 1 oom_kill event in StepId=31.0.\n",
        "host_out_of_memory", [3]),
    "a later traceback is not the summary's": (ending([-15, 1]) + "\n" * 20 + raised(None, OUT_OF_MEMORY) * 2, "gpu_out_of_memory", []),
    "a bug, and a node lost much later": (
        raised(1, "KeyError: 3") + ending([-15, 1]) + TIME_LIMIT.format("15:00:00").replace("TIME LIMIT", "NODE FAILURE"), "rank_exception", [1]),
    "a garbled object blames no receiver": (
        raised(2, "_pickle.UnpicklingError: invalid load key", "_tensor_to_object") + ending([-15, -15, 1]), "conditional_collective", []),
    "a logged error that training outlived": (raised(1, "OSError: truncated") + steps(9) + timeouts([0, 2]), "undetermined", []),
    "spawn on a later node": (
        lost_peer(5) + "-- Process 2 terminated with the following error:\n" + raised(None, "KeyError: 3"),
        "rank_exception", []),
    "NCCL's own CUDA call at start-up": (nccl(1, "Cuda failure 1 'invalid argument'", level="WARN"), "transport_setup", []),
    "a lone waiter whose peers all left": (lost_peer(1) + ending([0, 1]).split("[1]:")[0], "early_exit", []),
    "a heartbeat monitor's SIGKILL": ("Did not get subsequent heartbeat. Waited 600.00 seconds.\n" + ending([-15, -9]), "undetermined", []),
    "a bare SIGKILL": (lost_peer(0) + ending([1, -9]), "process_crash", [1]),
    "the launcher's own SIGKILL": (
        raised(0, "KeyError: 3") + "Unable to shutdown process 1001 via 15, forcefully exiting via 9\n" + ending([1, -9]), "rank_exception", [0]),
    "SIGKILL and Slurm's word": (ending([-15, -9]) + "slurmstepd: error: Detected 1 oom_kill event in StepId=31.0.\n", "host_out_of_memory", [1]),
    "DeepSpeed names the wrong rank": ("[ERROR] ['python', 'train.py', '--local_rank=7'] exits with return code = -9\n", "process_crash", []),
    "a link error that echoes a death": (nccl(0, IB_ERROR, level="WARN") + raised(3, OUT_OF_MEMORY), "gpu_out_of_memory", [3]),
    "the detail after Last error": (
        raised(0, "torch.distributed.DistBackendError: NCCL error in: x.cpp:1, invalid usage")
        + "[rank0]: Last error:\n[rank0]: Duplicate GPU detected : rank 0 and rank 1 both on CUDA device 1000\n", "device_assignment", []),
    "shared memory": (nccl(0, "Error while creating shared memory segment /dev/shm/nccl-a (size 9)", level="WARN"), "transport_setup", []),
    "a port in use": (raised(None, "torch.distributed.DistNetworkError: The server socket has failed to listen on any address"), "rendezvous_failure", []),
    "a time limit in mid-run": (steps(6) + TIME_LIMIT.format("10:20:07"), "external_kill", []),
    "a time limit after an error": (steps(6) + raised(1, "KeyError: 3") + TIME_LIMIT.format("14:00:00"), "rank_exception", [1]),
    "a time limit after hours of silence": (steps(6) + TIME_LIMIT.format("14:00:00"), "undetermined", []),
    "errors while shutting down": (steps(6) + CTRL_C + raised(1, "RuntimeError: DataLoader worker (pid 5) is killed by signal: Interrupt."), "external_kill", []),
    "Ctrl-C in a healthy step": (
        steps(6) + CTRL_C + interrupted(0, (20, "train"), inner=BACKWARD) + interrupted(1, (18, "train")), "external_kill", []),
    "Ctrl-C that ends a hang": (
        CTRL_C + interrupted(0, (60, "main"), (9, "save"), inner=BARRIER) + "".join(interrupted(r, (50, "main"), inner=BACKWARD) for r in (1, 2)),
        "rank0_only_barrier", [0]),
    "alarming words": (
        nccl(0, "Call to bind failed: Address already in use", level="WARN") + nccl(0, "Failed to open libibverbs.so[.1]", level="WARN")
        + "failed to send a keep-alive heartbeat to the rendezvous due to an error of type RendezvousTimeoutError.\n"
        + steps(4) + nccl(0, "comm 0x5a10 rank 0 nranks 1 cudaDev 0 busId 1b000 - Abort COMPLETE"), "no_failure", []),
    "memory that the job caught": (f"retrying with a smaller batch: {OUT_OF_MEMORY}\n" + steps(5) + "Training complete\n", "no_failure", []),
    "an exception at interpreter exit": (
        steps(4) + "Training complete\nException ignored in: <function Pool.__del__>\n" + raised(None, "OSError: bad handle"), "no_failure", []),
}  # fmt: skip


@pytest.mark.parametrize(("log", "cause", "culprits"), CASES.values(), ids=CASES)
def test_cause_and_rank(log, cause, culprits):
    verdict = analyze_text(log).verdict
    assert (verdict.cause, verdict.culprit_ranks) == (cause, culprits)


def test_a_bug_on_one_nodes_ranks_excludes_no_host():
    verdict = analyze_text(TWO_NODES + raised(2, OUT_OF_MEMORY) + raised(3, OUT_OF_MEMORY)).verdict
    assert (verdict.culprit_hosts, verdict.exclude_hosts) == (["gpu08"], [])


def test_an_xid_names_its_rank_host_and_gpu(folder):
    report = analyze(folder({"job.log": TWO_NODES + timeouts([0, 1, 2]), "dmesg": xid(79, "gpu08.cluster.example")}))
    assert (report.verdict.action, report.verdict.exclude_hosts) == ("exclude_and_retry", ["gpu08"])
    assert "rank 3, gpu08, GPU 3" in str(report)
    assert "sbatch --exclude=gpu08" in str(report)


@pytest.mark.parametrize(
    "line", [xid(79, host="gpu55"), xid(79, time="01:00:00"), xid(79, time="11:30:00"), xid(45), xid(63)]
)
def test_an_xid_of_another_host_time_or_kind_does_not_count(line, folder):
    verdict = analyze(folder({"job.log": TWO_NODES + timeouts(range(4)), "dmesg": line})).verdict
    assert (verdict.cause, verdict.exclude_hosts) == ("undetermined", [])


def test_one_pair_of_hosts_implicates_only_the_link():
    verdict = analyze_text(nccl(0, IB_ERROR, level="WARN") + nccl(1, IB_ERROR, level="WARN")).verdict
    assert (verdict.cause, verdict.action, verdict.exclude_hosts) == ("network_fault", "retry", [])


def test_a_hang_in_the_first_collective_gives_the_experiments():
    assert "NCCL_P2P_DISABLE=1" in str(analyze_text(TWO_NODES + timeouts(range(4), seq=1)))


def test_restarts_that_fail_at_one_step_say_stop():
    attempt = steps(4) + raised(1, "KeyError: 3") + ending([-15, 1])
    report = analyze_text(attempt * 3)
    assert [run["culprit_ranks"] for run in report.to_dict()["attempts"]] == [[1]] * 3
    assert any("stop retrying" in note for note in report.to_dict()["notes"])


def test_restarts_that_fail_on_one_host_say_drain(folder):
    ecc = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
    files = {
        f"run/attempt_{n}/1/stderr.log": init(1, 2) + steps(2, first=10 * n + 1) + raised(1, ecc) for n in range(2)
    }
    assert "gpu07 failed in 2 attempts, so drain it" in analyze(folder(files)).to_dict()["notes"]


def test_two_launchers_in_one_file_are_one_attempt():
    log = raised(1, "KeyError: 3") + ending([-15, 1]) + lost_peer(2, 3) + ending([1, 1], "gpu08", first_rank=2)
    report = analyze_text(log).to_dict()
    assert (len(report["attempts"]), report["verdict"]["culprit_ranks"], report["verdict"]["culprit_hosts"]) == (
        1,
        [1],
        ["gpu07"],
    )


def test_the_monitors_abort_is_no_crash():
    aborted = f"{lines.head(1)}[PG ID 0 PG GUID 0(default_pg) Rank 1] Terminating the process after attempting to dump debug info\n"
    verdict = analyze_text(lines.dump_signal(1, 2, 2, source="rank 9") + aborted + ending([-15, -6])).verdict
    assert (verdict.cause, verdict.culprit_ranks, verdict.suspect_ranks) == ("undetermined", [], [])


def test_steps_of_its_peers_do_not_show_that_a_rank_survived():
    def step(rank, number):
        return f"[rank{rank}] step {number} loss 1.5\n"

    before = "".join(step(rank, 1) for rank in range(4))
    accumulating = "".join(step(rank, number) for number in range(2, 9) for rank in (0, 1, 3))
    verdict = analyze_text(before + raised(2, "KeyError: 3") + accumulating + timeouts([0, 1, 3])).verdict
    assert (verdict.cause, verdict.culprit_ranks) == ("rank_exception", [2])
