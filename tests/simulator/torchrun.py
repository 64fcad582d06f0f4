"""What one node's torchrun prints. It sees only its own children."""

import signal

from tests.simulator.messages import wall_clock
from tests.simulator.programs import TORCH, traceback_text

LAUNCH = (("launch_agent", f"{TORCH}/distributed/launcher/api.py", 264), ("<module>", "/opt/venv/bin/torchrun", 8))


def _logged(spec, node, moment, level, text, module="multiprocessing.api"):
    millisecond = f"{int(moment % 1 * 1000):03}"
    if spec.since("2.4"):
        writer = spec.pid(node * spec.per_node) - 50 + (0 if spec.since("2.6") else 140213456780000)
        stamp = wall_clock(moment, "%m%d %H:%M:%S")
        path = f"torch/distributed/elastic/{module.replace('.', '/')}.py"
        return f"{level[0]}{stamp}.{millisecond}000 {writer} {path}:897] {text}"
    if spec.since("2.1"):
        stamp = wall_clock(moment, "%Y-%m-%d %H:%M:%S")
        return f"[{stamp},{millisecond}] torch.distributed.elastic.{module}: [{level}] {text}"
    return f"{level}:torch.distributed.elastic.{module}:{text}"


def closing(spec, moment, rank):
    return _logged(
        spec, rank // spec.per_node, moment, "WARNING", f"Sending process {spec.pid(rank)} closing signal SIGTERM"
    )


def signalled(spec, moment, node, alive):
    yield _logged(spec, node, moment, "WARNING", "Received 15 death signal, shutting down workers", "agent.server.api")
    for rank in alive:
        yield closing(spec, moment, rank)
    frames = (("_terminate_process_handler", f"{TORCH}/distributed/elastic/multiprocessing/api.py", 84), *LAUNCH)
    error = f"SignalException: Process {spec.pid(node * spec.per_node) - 50} got signal: 15"
    yield traceback_text(frames, f"torch.distributed.elastic.multiprocessing.api.{error}")


def _failure(spec, moment, index, rank, code):
    pid = spec.pid(rank)
    name = signal.Signals(-code).name if code < 0 else ""
    suffix = (f"  ({name})" if name else " ") if spec.since("2.14") else ""
    hint = "To enable traceback see: https://pytorch.org/docs/stable/elastic/errors.html"
    return (
        f"[{index}]:\n  time      : {wall_clock(moment, '%Y-%m-%d_%H:%M:%S')}\n  host      : {spec.host(rank)}\n"
        f"  rank      : {rank} (local_rank: {rank % spec.per_node})\n  exitcode  : {code} (pid: {pid}){suffix}\n"
        f"  error_file: <N/A>\n  traceback : {f'Signal {-code} ({name}) received by PID {pid}' if name else hint}"
    )


def summary(spec, moment, failed, terminated):
    """Failures found in one poll share a timestamp, so the lowest rank among them is called the root cause."""
    (root, code), *others = sorted(failed.items())
    if spec.since("2.11"):
        others = sorted(others + [(rank, -15) for rank in terminated])
    blocks = [_failure(spec, moment, index, *other) for index, other in enumerate(others, 1)]
    local = f"local_rank: {root % spec.per_node} (pid: {spec.pid(root)})"
    return "\n".join(
        [
            _logged(
                spec,
                root // spec.per_node,
                moment,
                "ERROR",
                f"failed (exitcode: {code}) {local} of binary: /opt/venv/bin/python",
            ),
            traceback_text(LAUNCH, "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: "),
            "=" * 60,
            "train.py FAILED",
            "-" * 60,
            "Failures:",
            *(blocks or ["  <NO_OTHER_FAILURES>"]),
            "-" * 60,
            "Root Cause (first observed failure):",
            _failure(spec, moment, 0, root, code),
            "=" * 60,
        ]
    )
