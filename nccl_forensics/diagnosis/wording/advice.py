"""What to do next, in the words of the framework and the torch version that the log shows."""

import shlex
from dataclasses import dataclass

from ...timeline import Attempt
from ..errors import Ending
from ..findings import Cause, Confidence, Finding
from ..hangs import Hang
from .fixes import fix_for
from .phrases import duration

_TIMEOUT_SETTINGS = {
    "transformers": "TrainingArguments(ddp_timeout={seconds})",
    "lightning": "Trainer(strategy=DDPStrategy(timeout=timedelta(seconds={seconds})))",
    "megatron": "--distributed-timeout-minutes {minutes}",
    "deepspeed": "deepspeed.init_distributed(timeout=timedelta(seconds={seconds}))",
    "accelerate": "Accelerator(kwargs_handlers=[\n    InitProcessGroupKwargs(timeout=timedelta(seconds={seconds}))])",
}
_PLAIN_TIMEOUT = (
    "dist.init_process_group(..., timeout=timedelta(seconds={seconds}))\n# and the same timeout= for each new_group"
)
FAULTHANDLER_LINES = """\
import faulthandler, signal
stacks = open(f"stacks_rank{torch.distributed.get_rank()}.txt", "w")
faulthandler.enable(stacks)
faulthandler.register(signal.SIGTERM, stacks, chain=True)"""
_TRANSPORT_EXPERIMENTS = """\
NCCL_DEBUG=INFO          # shows the transport that each channel uses
NCCL_P2P_DISABLE=1       # cures it: GPU peer access (PCIe ACS, IOMMU)
NCCL_SHM_DISABLE=1       # cures it: /dev/shm
NCCL_NET_GDR_LEVEL=LOC   # cures it: GPUDirect RDMA
NCCL_NET=Socket          # cures it: InfiniBand or the network plugin"""


@dataclass(frozen=True)
class Advice:
    text: str
    code: str | None = None


def advise(attempt: Attempt, finding: Finding) -> list[Advice]:
    """The most important comes last."""
    fix = Advice(fix_for(attempt, finding))
    if finding.cause is Cause.NO_FAILURE or (isinstance(finding, Ending) and finding.is_about_the_input):
        return [fix]
    timeout_s = _timeout_seconds(finding)
    if finding.action == "raise_timeout":
        return [_longer_timeout(attempt, timeout_s), fix]
    advice = [Advice(_on_longer_timeouts(attempt, finding, timeout_s))] if timeout_s else []
    return [*advice, *_to_learn_more(attempt, finding), *_on_bad_hosts(finding), fix]


def _longer_timeout(attempt: Attempt, timeout_s: float | None) -> Advice:
    seconds = max(3600, 4 * round(timeout_s or 0))
    setting = next((text for name, text in _TIMEOUT_SETTINGS.items() if name in attempt.frameworks), _PLAIN_TIMEOUT)
    text = f"A longer timeout should help if that work does finish.{_below_default(attempt, timeout_s)} Set:"
    return Advice(text, setting.format(seconds=seconds, minutes=seconds // 60))


def _to_learn_more(attempt: Attempt, finding: Finding) -> list[Advice]:
    experiments = Advice("To find a broken transport, rerun with one of these at a time:", _TRANSPORT_EXPERIMENTS)
    if finding.kind == "first_collective":
        return [experiments]
    is_open = finding.action == "collect_more" or finding.confidence is Confidence.LOW
    hung = isinstance(finding, Hang) or finding.cause is Cause.UNDETERMINED
    return [experiments] * (finding.kind == "transport") + (_next_run(attempt, finding) if is_open and hung else [])


def _on_bad_hosts(finding: Finding) -> list[Advice]:
    command = f"sbatch --exclude={shlex.quote(','.join(finding.bad_hosts))}"
    return [Advice("To keep the job off that hardware:", command)] if finding.bad_hosts else []


def _timeout_seconds(finding: Finding) -> float | None:
    calls = (side.call for side in finding.standoff.sides) if isinstance(finding, Hang) else ()
    return next((call.timeout_ms / 1000 for call in calls if call and call.timeout_ms), None)


def _below_default(attempt: Attempt, timeout_s: float | None) -> str:
    default = 1800 if attempt.uses_gloo or (attempt.torch_version or (2, 2)) < (2, 2) else 600
    if not timeout_s or timeout_s >= default:
        return ""
    return f" Yours is {duration(timeout_s)}, below PyTorch's default of {duration(default)}."


def _on_longer_timeouts(attempt: Attempt, finding: Finding, timeout_s: float) -> str:
    if finding.cause is not Cause.SLOW_RANK and finding.action != "collect_more":
        return "A longer timeout would not help: the ranks would wait for ever." + _below_default(attempt, timeout_s)
    return "A longer timeout helps only if a rank was doing slow work that ends." + _below_default(attempt, timeout_s)


def _next_run(attempt: Attempt, finding: Finding) -> list[Advice]:
    advice = []
    if "ray" in attempt.frameworks:
        advice.append(Advice("Stop Ray from folding lines:", "export RAY_DEDUP_LOGS=0"))
    if finding.kind == "no_output":
        return [*advice, Advice("Keep every rank's output:", "torchrun --log-dir logs --tee 3 ...")]
    if not attempt.uses_gloo and not any(process.has_dump for process in attempt.ranks.values()):
        version = "" if attempt.torch_version else " (torch 2.2 or later)"
        advice.append(Advice(f"For the next run, set{version}:", _settings(attempt, finding)))
    if not any(process.sample for process in attempt.processes):
        advice.append(Advice("To save each rank's stack, add after init_process_group:", FAULTHANDLER_LINES))
    return advice


def _settings(attempt: Attempt, finding: Finding) -> str:
    version = attempt.torch_version or (2, 2)
    if version < (2, 2):
        lines = ["NCCL_ASYNC_ERROR_HANDLING=1", *["NCCL_DESYNC_DEBUG=1"] * (version >= (1, 11))]
        return "\n".join(f"export {line}" for line in [*lines, "TORCH_DISTRIBUTED_DEBUG=DETAIL"])
    lines = ["TORCH_NCCL_DESYNC_DEBUG=1", "TORCH_NCCL_TRACE_BUFFER_SIZE=2000", "TORCH_NCCL_DUMP_ON_TIMEOUT=1"]
    lines.append("TORCH_NCCL_DEBUG_INFO_TEMP_FILE=$PWD/logs/trace_rank_")
    if finding.kind == "heartbeat":
        lines.append("TORCH_NCCL_HEARTBEAT_TIMEOUT_SEC=7200  # above the collective timeout")
    return "\n".join(["mkdir -p logs", *(f"export {line}" for line in lines)])
