"""Collecting the errors that were a rank's or a machine's own, and that the job did not survive."""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from ..events import Event, Fault, Identity, Stack, Stopped
from ..timeline import Attempt, Process, fatal_signal, short_host, signal_name, signal_number, site_of
from .faults import JOINING, MACHINE, MEANINGS, OWN, Meaning, meaning_of
from .findings import precedes

_CRASH_SIGNALS = (4, 6, 7, 8, 9, 11)
_KERNEL_KINDS = ("xid", "oom_killer", "switch_failed")
_KERNEL_LOG_REACH = 3 * 3600


class Trouble(NamedTuple):
    event: Event
    process: Process
    meaning: Meaning


class _Job:
    """What every rank's error is held against. Each fact is worked out once, however many ranks have errors."""

    def __init__(self, attempt: Attempt, timeout: Event | None) -> None:
        self.attempt, self.timeout = attempt, timeout

    @cached_property
    def trained(self) -> bool:
        return has_trained(self.attempt)

    @cached_property
    def formed(self) -> bool:
        calls = (wait for process in self.attempt.processes for wait in process.waits)
        in_collective = any(call.seq_num or (call.frames and call.site.phase != "starting") for call in calls)
        return in_collective or self.trained or self.attempt.closed_communicators is not None

    @cached_property
    def timed_out(self) -> bool:
        return any(each.waits and each.wait.timeout_ms for each in self.attempt.ranks.values())

    @cached_property
    def lost_a_peer(self) -> bool:
        return any(each.echo("closed", "size_differs") for each in self.attempt.processes)

    @cached_property
    def hosts(self) -> set[str | None]:
        return {each.host for each in self.attempt.ranks.values()}

    @cached_property
    def failure_clocks(self) -> set[int | None]:
        """Of the job's own failures, apart from the kernel's."""
        kernel = (*_KERNEL_KINDS, "gpu_failed")
        return {e.origin.clock for e in self.attempt.events if e.is_failure and getattr(e, "kind", None) not in kernel}

    @cached_property
    def trouble_began(self) -> int | None:
        failed_at = min((clock for clock in self.failure_clocks if clock is not None), default=None)
        waits = (wait for process in self.attempt.ranks.values() for wait in process.waits)
        return None if failed_at is None else min((wait.began for wait in waits if wait.began), default=failed_at)

    @cached_property
    def by_gpu(self) -> dict[tuple[str | None, str | None], list[Process]]:
        """By host and bus id. The host None stands for any."""
        owners = defaultdict(list)
        for process in self.attempt.ranks.values():
            for host in {None, process.host}:
                owners[host, process.bus_id].append(process)
        return owners


def find_troubles(attempt: Attempt, timeout: Event | None) -> list[Trouble]:
    job = _Job(attempt, timeout)
    troubles = [*_faults(job), *_errors(job), *_crashes(attempt, timeout), *_failed_starts(job)]
    kills = [kill for kill in attempt.kills if kill.kind != "cancelled_after_failure"][:1]
    # What breaks while the job is being torn down is no cause.
    troubles = [t for t in troubles if t.meaning.tier == MACHINE or not any(precedes(k, t.event) for k in kills)]
    if raised_again := [each for each in troubles if getattr(each.event, "kind", None) == "checkpoint_failed"]:
        troubles = [each for each in troubles if each.meaning.cause != "rank_exception"] + raised_again
    if any(each.meaning.action == "fix_code" and each.meaning.cause != "cuda_error" for each in troubles):
        # A lost node makes its peers time out. It does not make them raise errors of their own beforehand.
        first = next(each.event for each in troubles if each.meaning.action == "fix_code")
        troubles = [
            each for each in troubles if each.meaning.cause != "node_failure" or not precedes(first, each.event)
        ]
    return troubles


def has_trained(attempt: Attempt) -> bool:
    return any(line.step or line.activity == "scored" for line in attempt.progress if line.activity != "preparing")


def _survived(job: _Job, event: Event, process: Process) -> bool:
    """Whether training went on. A dying process flushes old output, so only one that did not die can show it."""
    attempt = job.attempt
    # Under gradient accumulation its peers take some steps without it, so a rank's own lines come first.
    lines = process.progress or attempt.progress
    # A watchdog's abort flushes nothing, so steps before one were really taken after the error.
    aborted = event is process.error and process.rank is not None and job.timeout is not None
    if aborted and not (process.exit and process.exit.exit_code == 1):
        return len({line.step for line in lines[-300:] if line.step and precedes(event, line)}) >= 5
    if (process.error and process.rank is not None) or (process.exit and process.exit.exit_code and not process.waits):
        return False
    if process.error and attempt.exits and not job.timed_out:
        return False
    later = [line for line in lines[-40:] if precedes(event, line)]
    steps = {(line.epoch, line.step) for line in later if line.step is not None or line.epoch is not None}
    return len(steps) >= 3 or (not attempt.exits and any(line.activity == "finished" for line in later))


def _faults(job: _Job) -> list[Trouble]:
    troubles = []
    for process in job.attempt.processes:
        for fault in process.faults:
            meaning = meaning_of(fault)
            if meaning is None or (meaning.tier == JOINING and job.formed) or _survived(job, fault, process):
                continue
            if fault.kind in _KERNEL_KINDS and not (meaning := _placed(job, fault, process, meaning)):
                continue
            if job.timeout and meaning.tier != MACHINE and process.rank is None and precedes(job.timeout, fault):
                continue
            troubles.append(Trouble(fault, _on_that_gpu(job, fault) or process, meaning))
    return troubles


def _placed(job: _Job, fault: Fault, process: Process, meaning: Meaning) -> Meaning | None:
    """The kernel log holds other jobs' events too. One counts on the job's hosts, shortly before the job failed."""
    if fault.speaker.host and job.hosts and None not in job.hosts and short_host(fault.speaker.host) not in job.hosts:
        return None
    if process.rank is not None or not job.failure_clocks:
        return meaning
    if fault.origin.clock is None or job.trouble_began is None:
        return meaning._replace(tier=JOINING + 1, certain=False)
    return meaning if -60 <= job.trouble_began - fault.origin.clock <= _KERNEL_LOG_REACH else None


def _on_that_gpu(job: _Job, fault: Fault) -> Process | None:
    if not fault.bus_id:
        return None
    domain, bus, device = (int(part, 16) for part in fault.bus_id.split(":"))
    owners = job.by_gpu.get((short_host(fault.speaker.host), f"{domain << 20 | bus << 12 | device << 4:x}"), [])
    return owners[0] if len(owners) == 1 else None


def _errors(job: _Job) -> list[Trouble]:
    attempt = job.attempt
    troubles = []
    failed = any(exit.exit_code == 1 for exit in attempt.exits)
    any_failed = any(exit.exit_code for exit in attempt.exits)
    explained = any(process.error or process.waits for process in attempt.processes)
    explained_otherwise = any(p.waits or p.faults or fatal_signal(p.exit) == 9 for p in attempt.processes)
    explained_otherwise |= any(fatal_signal(exit) not in (None, 15) for exit in attempt.exits)
    for process in attempt.processes:
        error = process.error
        if not error and process.caught and not explained and (failed or not process.caught[-1].whole):
            error = process.caught[-1]  # logged by a handler that then exited, or pasted without its frames
        if not error or process.faults or _survived(job, error, process):
            continue
        if error.exception is None and (explained_otherwise or error.kind != "exception"):
            continue  # a traceback that was cut off before it said what was raised
        if error.kind == "crash":
            name = signal_name(signal_number(error.exception) or 6)
            troubles.append(
                Trouble(error, process, Meaning("process_crash", OWN, f"crashed with {name}", "collect_more"))
            )
        elif _is_garbled_object(error):
            what = "received bytes that were no object, as when ranks are in different collectives"
            troubles.append(
                Trouble(error, process, Meaning("conditional_collective", OWN, what, "fix_code", False, False))
            )
        elif error.exception != "SystemExit":
            in_evaluation = "evaluation" in site_of(error.frames).phases
            what = f"raised {(error.exception or 'an exception').rpartition('.')[2]}"
            cause = "evaluate_exception" if in_evaluation else "rank_exception"
            uncaught = process.rank is not None or any_failed
            certain = error is process.error and error.exception is not None and uncaught
            meaning = Meaning(cause, OWN, what + " during evaluation" * in_evaluation, "fix_code", True, certain)
            troubles.append(Trouble(error, process, meaning))
    return troubles


def _is_garbled_object(error: Stack) -> bool:
    unpickling = any(frame.function == "_tensor_to_object" for frame in error.frames[-3:])
    return unpickling and (error.exception or "").endswith(("UnpicklingError", "EOFError"))


def _crashes(attempt: Attempt, timeout: Event | None) -> list[Trouble]:
    owners = {id(process.exit): process for process in attempt.ranks.values() if process.exit}
    owned_signals = {fatal_signal(process.exit) for process in owners.values()}
    anyone_waits = any(each.waits for each in attempt.processes)
    nameless_clash = any(each.echo("size_differs") for each in attempt.unnamed)
    troubles = []
    forced = any(event.forced for event in attempt.events.only(Stopped))
    for exit in attempt.exits:
        signal = fatal_signal(exit)
        process = owners.get(id(exit))
        if signal not in _CRASH_SIGNALS or (process is None and exit.launcher == "summary"):
            continue
        # With no rank to go by, an abort or a kill may be a waiter's, and any exit may repeat one that has a rank.
        repeats = signal in owned_signals
        if process is None and (repeats or (signal in (6, 9) and (owners or anyone_waits))):
            continue
        process = process or Process(local_rank=exit.local_rank, host=short_host(exit.host))
        if process.waits or process.faults or process.error or (signal == 9 and forced):
            continue
        # An abort is usually the watchdog's, and a kill after a timeout is the clean-up.
        if timeout and (signal == 6 or (signal == 9 and (precedes(timeout, exit) and exit.launcher == "srun"))):
            continue
        if signal == 6 and (nameless_clash or process.echo("monitor_aborts")):
            continue
        what = "was killed by SIGKILL" if signal == 9 else f"crashed with {signal_name(signal or 0)}"
        # Whatever made a process abort has usually said so first.
        tier = JOINING + 1 if signal == 6 else OWN
        meaning = Meaning("process_crash", tier, what, "collect_more", signal != 6, certain=signal not in (6, 9))
        troubles.append(Trouble(exit, process, meaning))
    return troubles


def _failed_starts(job: _Job) -> list[Trouble]:
    """Store and NCCL errors with no detail, which are causes only where nothing else is."""
    troubles = []
    attempt, formed = job.attempt, job.formed
    for process in attempt.processes:
        store = None if formed else process.echo("store_timeout", "store_closed")
        starting = bool(store and process.waits) and process.wait.site.phase == "starting"
        if store and not process.echo("awaiting_unique_id") and (starting or not process.waits):
            what = "never started, because not all ranks joined"
            meaning = Meaning("rendezvous_failure", JOINING, what, "fix_setup", False, starting)
            troubles.append(Trouble(store, process, meaning))
        elif (error := process.echo("nccl_error")) and not process.faults and not job.lost_a_peer:
            cause, action = ("network_fault", "retry") if job.trained else ("transport_setup", "fix_setup")
            what = f"got an NCCL error {'in mid-run' if job.trained else 'before training began'}"
            troubles.append(Trouble(error, process, Meaning(cause, JOINING + 1, what, action, False, False)))
    members = [event for event in attempt.events.only(Identity) if event.kind.startswith("lightning_")]
    registered = (
        formed or "training_ended" in attempt.notices or any(event.kind == "lightning_registered" for event in members)
    )
    if members and not registered and not any(each.waits or each.error for each in attempt.processes):
        meaning = MEANINGS["awaiting_peers"]._replace(tier=JOINING + 1)
        troubles.append(Trouble(members[-1], Process(), meaning))
    return troubles
