"""Waits that have no number. Gloo's errors, aborts and stacks show that a rank waited, though not at which call."""

from ..events import DumpSignal, Event, Stack, StuckWork
from .calls import backend_of
from .chains import is_raised_again
from .folding import Folder
from .handlers import before_the_signal
from .model import DEFAULT_GROUP, UNKNOWN_GROUP, Attempt, Call, Process
from .sites import site_of


def add_unnumbered_waits(folder: Folder) -> None:
    attempt = folder.attempt
    gave_up = any(process.waits or process.echo("size_differs") for process in attempt.processes)
    if "lines_folded" in attempt.notices:
        _forget_frames(attempt)
    for process in attempt.processes:
        _complete_waits(folder, process, gave_up)
    for rank, call in folder.hearsay.items():
        _add_hearsay(folder.rank(rank), call)


def _complete_waits(folder: Folder, process: Process, anyone_gave_up: bool) -> None:
    signs = folder.waiting_signs.get(process)
    if process.error and _is_a_waiters_crash(process, process.error, bool(signs), anyone_gave_up):
        _keep_as_sample(process, process.error)
    _add_pending_call(process)
    _add_wait(process, signs[0] if signs else None, _waiting_stack(folder, process))


def _forget_frames(attempt: Attempt) -> None:
    """Frames have no prefix, so Ray's folding splices one rank's stack from several ranks' lines."""
    for process in attempt.processes:
        for wait in process.waits:
            wait.frames = ()


def _is_a_waiters_crash(process: Process, error: Stack, shown_waiting: bool, anyone_gave_up: bool) -> bool:
    """The watchdog's abort, and whatever breaks in its wake, only shows where the rank stood."""
    waited = bool(process.waits) or shown_waiting or (anyone_gave_up and error.exception == "Aborted")
    return error.kind == "crash" and waited


def _keep_as_sample(process: Process, crash: Stack) -> None:
    if crash.frames and not process.sample:
        process.sample = before_the_signal(crash) or crash
    process.error = None


def _waiting_stack(folder: Folder, process: Process) -> Stack | None:
    if stacks := folder.wait_stacks.get(process):
        return stacks[1] if len(stacks) > 1 and is_raised_again(stacks[0], stacks[1]) else stacks[0]
    if process.record and process.record.kind != "failed":  # the recorder knows, where a stack only suggests
        return process.sample if process.record.kind == "waiting" else None
    return process.sample if process.sample and site_of(process.sample.frames).communicates else None


def _add_pending_call(process: Process) -> None:
    """The counters in an answer to the dump signal show a call that has not yet timed out."""
    counters = process.counters.get(DEFAULT_GROUP)
    if counters is None or type(counters.event) is not DumpSignal:
        return
    seq_num = (counters.completed or 0) + 1
    if (counters.enqueued or 0) >= seq_num and not _may_be_listed(process, seq_num):
        process.waits.append(Call(counters.event, DEFAULT_GROUP, seq_num, backend="nccl"))


def _may_be_listed(process: Process, seq_num: int) -> bool:
    return any(wait.group == DEFAULT_GROUP or wait.seq_num == seq_num for wait in process.waits)


def _add_wait(process: Process, sign: Event | None, stack: Stack | None) -> None:
    if not process.waits:
        if (event := sign or stack) is None:
            return
        process.waits.append(_unnumbered_call(process, event))
    wait = process.wait
    if stack and not wait.frames:
        _place(wait, stack)
    wait.op = wait.op or wait.site.op


def _place(wait: Call, stack: Stack) -> None:
    backend = backend_of(stack)
    if (wait.backend, backend) != ("nccl", "gloo") and _could_be_at(wait, stack):
        wait.frames, wait.backend = stack.frames, wait.backend or backend


def _unnumbered_call(process: Process, event: Event) -> Call:
    call = Call(event, None if isinstance(event, DumpSignal) else UNKNOWN_GROUP, backend=backend_of(event))
    if process.history:
        last = process.history[-1]
        call.seq_num, call.op, call.numel, call.shape = last.seq_num, last.op, last.numel, last.shape
    timer = process.echo("timeout")
    call.timeout_ms = timer.timeout_ms if timer else getattr(event, "timeout_ms", None)
    # A trainer may infer uneven batches from a timeout. Every other check has compared what the ranks sent.
    call.mismatch = any(check.kind != "batches_differ" for check in process.witnessed)
    return call


def _add_hearsay(process: Process, call: Call) -> None:
    if all(wait.seq_num is None and not wait.mismatch for wait in process.waits):
        call.frames = process.wait.frames if process.waits else ()
        process.waits[:] = [call]


def _could_be_at(wait: Call, stack: Stack) -> bool:
    """The CPU runs ahead, so the call that notices an abort need not be the one that hung."""
    site = site_of(stack.frames)
    if not isinstance(wait.event, StuckWork):
        return True
    if site.op is None:
        return bool(site.phases & {"backward", "buffer_sync", "sharding", "new_pass"}) and wait.numel != 1
    return site.op == wait.op or (site.op == "BARRIER" and wait.op == "ALLREDUCE" and wait.numel in (None, 1))
