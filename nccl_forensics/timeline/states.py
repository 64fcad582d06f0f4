"""Settling each process's state, and the groups that ranks wait in."""

from collections.abc import Sequence

from ..events import DumpSignal, Event, Exit, Notice, Stack, StuckWork
from .calls import backend_of
from .caught_waits import keep_standing_waits
from .chains import is_raised_again
from .folding import Folder
from .handlers import before_the_signal
from .model import DEFAULT_GROUP, UNKNOWN_GROUP, Attempt, Call, Group, Process, State
from .sites import site_of

_SIGNALS = {
    "SIGHUP": 1, "Hangup": 1, "SIGINT": 2, "Interrupt": 2, "SIGILL": 4, "Illegal instruction": 4, "SIGABRT": 6,
    "Aborted": 6, "SIGBUS": 7, "Bus error": 7, "SIGFPE": 8, "Floating point exception": 8, "SIGKILL": 9, "Killed": 9,
    "SIGSEGV": 11, "Segmentation fault": 11, "SIGTERM": 15, "Terminated": 15,
}  # fmt: skip


def signal_number(name: str | None) -> int | None:
    return None if name is None else int(name) if name.isdigit() else _SIGNALS.get(name)


def signal_name(number: int) -> str:
    return next((name for name, each in _SIGNALS.items() if each == number), f"signal {number}")


def fatal_signal(exit: Exit | None) -> int | None:
    if exit is None:
        return None
    return -exit.exit_code if exit.exit_code is not None and exit.exit_code < 0 else signal_number(exit.signal)


def add_unnumbered_waits(folder: Folder) -> None:
    """Gloo errors, aborts and stacks show that a rank waited, though not at which number."""
    attempt = folder.attempt
    _attribute_by_exit(folder)
    keep_standing_waits(folder)
    timed_out = any(process.waits for process in attempt.processes)
    for process in attempt.processes:
        if "lines_folded" in attempt.notices:
            # Frames have no prefix, so folding splices one rank's stack from several ranks' lines.
            for wait in process.waits:
                wait.frames = ()
        if process.error and process.error.kind == "crash":
            _excuse_crash(process, process.error, process in folder.waiting_signs, timed_out)
        _add_pending_call(process)
        signs, stacks = folder.waiting_signs.get(process), folder.wait_stacks.get(process)
        _add_wait(process, signs[0] if signs else None, _first_path(stacks) if stacks else _waiting_sample(process))
    for rank, call in folder.hearsay.items():
        _add_hearsay(folder.rank(rank), call)


def _excuse_crash(process: Process, crash: Stack, shown_waiting: bool, anyone_timed_out: bool) -> None:
    """The watchdog's abort, and whatever breaks in its wake, only shows where the rank stood."""
    if process.waits or shown_waiting or (anyone_timed_out and crash.exception == "Aborted"):
        process.sample = process.sample or ((before_the_signal(crash) or crash) if crash.frames else None)
        process.error = None


def _first_path(stacks: list[Stack]) -> Stack:
    return stacks[1] if len(stacks) > 1 and is_raised_again(stacks[0], stacks[1]) else stacks[0]


def _waiting_sample(process: Process) -> Stack | None:
    return process.sample if process.sample and site_of(process.sample.frames).communicates else None


def _add_pending_call(process: Process) -> None:
    """The counters in an answer to the dump signal show a call that has not yet timed out."""
    counters = process.counters.get(DEFAULT_GROUP)
    if counters is None or type(counters.event) is not DumpSignal:
        return
    seq_num = (counters.completed or 0) + 1
    known = any(wait.group == DEFAULT_GROUP or wait.seq_num == seq_num for wait in process.waits)
    if (counters.enqueued or 0) >= seq_num and not known:
        process.waits.append(Call(counters.event, DEFAULT_GROUP, seq_num, backend="nccl"))


def _add_wait(process: Process, sign: Event | None, stack: Stack | None) -> None:
    if not process.waits:
        if (event := sign or stack) is None:
            return
        process.waits.append(_unnumbered_call(process, event))
    wait = process.wait
    if stack and not wait.frames and _could_be_at(wait, stack):
        wait.frames, wait.backend = stack.frames, wait.backend or backend_of(stack)
    wait.op = wait.op or wait.site.op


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
    if wait.backend == "nccl" and backend_of(stack) == "gloo":
        return False
    site = site_of(stack.frames)
    if not isinstance(wait.event, StuckWork):
        return True
    if site.op is None:
        return bool(site.phases & {"backward", "buffer_sync", "sharding", "new_pass"}) and wait.numel != 1
    return site.op == wait.op or (site.op == "BARRIER" and wait.op == "ALLREDUCE" and wait.numel in (None, 1))


def _attribute_by_exit(folder: Folder) -> None:
    """One nameless last word belongs to the one rank whose exit it fits."""
    attempt = folder.attempt
    files = [exit.origin.file for exit in attempt.exits if exit.launcher == "torchrun"]
    if len(files) > len(set(files)):
        return
    for code, fits in ((1, _printed_a_traceback), (-6, _printed_an_abort)):
        owners = [process for process in attempt.ranks.values() if _ended_without_a_word(folder, process, code)]
        nameless = [process for process in attempt.unnamed if fits(folder, process)]
        if len(owners) == len(nameless) == 1:
            _hand_over(folder, nameless[0], owners[0])


def _ended_without_a_word(folder: Folder, process: Process, code: int) -> bool:
    spoke = process.error or process.waits or process in folder.waiting_signs
    return process.exit is not None and process.exit.exit_code == code and not spoke


def _printed_a_traceback(folder: Folder, process: Process) -> bool:
    return process.error is not None or process in folder.wait_stacks


def _printed_an_abort(folder: Folder, process: Process) -> bool:
    return bool(process.echo("size_differs") or (process.faults and not process.error))


def _hand_over(folder: Folder, source: Process, owner: Process) -> None:
    owner.error, owner.faults, owner.echoes = source.error, owner.faults + source.faults, source.echoes
    owner.caught += source.caught
    owner.witnessed += source.witnessed
    if source in folder.waiting_signs:
        folder.waiting_signs[owner] = folder.waiting_signs.pop(source)
    if source in folder.wait_stacks:
        folder.wait_stacks[owner] = folder.wait_stacks.pop(source)
    if source in folder.raised:
        folder.raised[owner] += folder.raised.pop(source)
    folder.attempt.unnamed.remove(source)


def build_groups(folder: Folder, members: dict[str, tuple[int, ...]]) -> None:
    attempt = folder.attempt
    # Beside ranks that are named, a nameless waiter is likely to be one of them again.
    waiting = [p for p in attempt.ranks.values() if p.waits] or [p for p in attempt.unnamed if p.waits]
    _set_side_groups_apart([wait for process in waiting for wait in process.waits])
    named = {wait.group for process in waiting for wait in process.waits} - {None, UNKNOWN_GROUP}
    shared_ids = {
        name for name, ranks in folder.group_ranks.items()
        if name.startswith("id ") and any(process.rank != number for process, number in ranks.items())
    }  # fmt: skip
    guess = DEFAULT_GROUP if named <= {DEFAULT_GROUP} and not folder.has_subgroups else None
    numbered = {(wait.seq_num, wait.op): wait.group for p in waiting for wait in p.waits if wait.group in named}
    for process in waiting:
        for wait in process.waits:
            if wait.group == UNKNOWN_GROUP:
                one_wide_group = len(named) == 1 and not folder.has_subgroups
                wait.group = guess or (numbered.get((wait.seq_num, wait.op)) if one_wide_group else None)
                if wait.group and UNKNOWN_GROUP in process.counters:
                    process.counters[wait.group] = process.counters.pop(UNKNOWN_GROUP)
            if wait.group in shared_ids:
                wait.group = None
            if wait.group is None:
                continue
            if wait.group not in attempt.groups:
                attempt.groups[wait.group] = _group(
                    folder, wait.group, members.get(wait.group), wait.group not in named
                )
            group = attempt.groups[wait.group]
            if not group.waiters or group.waiters[-1] is not process:
                group.waiters.append(process)
            if wait.numel and wait.numel_out and "ALLTOALL" not in (wait.op or ""):
                ratio = max(wait.numel, wait.numel_out) // min(wait.numel, wait.numel_out)
                group.least_size = max(group.least_size, ratio if ratio <= 2**20 else 0)


def _set_side_groups_apart(waits: list[Call]) -> None:
    """Where some ranks wait in NCCL, a Gloo group is another group, and its messages do not say which."""
    if any(wait.backend == "nccl" for wait in waits):
        for wait in waits:
            if wait.backend == "gloo":
                wait.group = None


def _group(folder: Folder, name: str, members: Sequence[int] | None, assumed: bool) -> Group:
    numbers = folder.group_ranks.get(name, {})
    # Libraries make their own copy of the world, in which every rank keeps its number.
    is_world = len(numbers) > max(2, folder.attempt.world_size // 2) and all(p.rank == n for p, n in numbers.items())
    if members is None and (name == DEFAULT_GROUP or is_world):
        members = range(folder.attempt.world_size)
    least_size = max(2, len(members or ()), max(numbers.values(), default=0) + 1)
    return Group(name, folder.descs.get(name), members, least_size, assumed=assumed)


def settle_states(folder: Folder) -> None:
    attempt, identities = folder.attempt, folder.identities
    for rank, process in attempt.ranks.items():
        process.host = process.host or identities.hosts.get(rank)
        process.host = attempt.hosts_by_address.get(process.host or "", process.host)
    _spread_hosts(attempt, identities.ranks_per_node)
    for process in attempt.processes:
        process.state = _state(process)


def _spread_hosts(attempt: Attempt, ranks_per_node: int | None) -> None:
    if ranks_per_node:
        hosts = {rank // ranks_per_node: process.host for rank, process in attempt.ranks.items() if process.host}
        for rank, process in attempt.ranks.items():
            process.host = process.host or hosts.get(rank // ranks_per_node)
            process.local_rank = rank % ranks_per_node


def _state(process: Process) -> State:
    if process.error and process.error.kind == "exception":
        return State.RAISED
    if process.error:
        return State.CRASHED
    if process.waits:
        return State.WAITING
    signal = fatal_signal(process.exit)
    if signal in (4, 7, 8, 11) or (signal == 9 and not process.stopped and process.exit.launcher != "srun"):  # type: ignore[union-attr]
        return State.CRASHED
    if process.progress and process.progress[-1].activity in ("finished", "exiting"):
        process.left = process.left if isinstance(process.left, Notice) else process.progress[-1]
    if process.exit and process.exit.exit_code == 0:
        process.left = process.exit
    if process.left:
        return State.EXITED
    # A waiter answers the dump signal too, and only the counters tell it from a rank with nothing pending.
    if process.sample or process.has_dump or (isinstance(process.alive, DumpSignal) and process.counters):
        return State.BUSY
    if process.alive is None and (process.stopped or signal == 15):
        process.alive = process.stopped or process.exit
    return State.UNSEEN
