"""Collecting the errors that were a rank's or a machine's own, and that the job did not survive."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from ...events import Communicator, Event, Exit, Fault, Identity, Stack, Stopped, precedes
from ...timeline import Attempt, Process, fatal_signal, short_host, signal_name, signal_number, site_of
from ..findings import Cause
from .faults import (
    DISAGREEMENTS,
    MEANINGS,
    NCCL_ERROR_AT_START,
    NCCL_ERRORS_IN_MID_RUN,
    Meaning,
    Tier,
    meaning_of,
)

_CRASH_SIGNALS = (4, 6, 7, 8, 9, 11)
_KERNEL_KINDS = ("xid", "oom_killer", "switch_failed")
_KERNEL_LOG_REACH = 3 * 3600
_CLOSED_PIPES = ("BrokenPipeError", "ConnectionResetError", "ConnectionRefusedError", "EOFError")
_NO_ERROR_OF_A_RANK = ("SystemExit", "ChildFailedError", "ProcessRaisedException", "ProcessExitedException")
_GARBLED = Meaning(
    Cause.CONDITIONAL_COLLECTIVE, Tier.OWN,
    "received bytes that were no object, as when ranks are in different collectives",
    "fix_code", False, False,
)  # fmt: skip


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
    def last_joined(self) -> Event | None:
        """The last sign that ranks had found one another."""
        joined = [each for each in self.attempt.events.only(Communicator) if each.stage == "Init COMPLETE"]
        return next((each for each in reversed(joined) if each.nranks > 1), None)

    @cached_property
    def anyone_waits(self) -> bool:
        return any(each.waits for each in self.attempt.processes)

    @cached_property
    def anyone_raised(self) -> bool:
        return any(each.error for each in self.attempt.processes)

    @cached_property
    def exit_codes(self) -> set[int | None]:
        return {exit.exit_code for exit in self.attempt.exits}

    @cached_property
    def has_other_leads(self) -> bool:
        """Than a traceback without its last line."""
        signals = {fatal_signal(exit) for exit in self.attempt.exits}
        return self.anyone_waits or any(each.faults for each in self.attempt.processes) or bool(signals - {None, 15})

    @cached_property
    def killed_by_force(self) -> bool:
        return any(event.forced for event in self.attempt.events.only(Stopped))

    @cached_property
    def nameless_clash(self) -> bool:
        return any(each.echo("size_differs") for each in self.attempt.unnamed)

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
    found = [*_faults(job), *_disagreements(attempt), *_errors(job), *_crashes(job), *_failed_starts(job)]
    kill = next((kill for kill in attempt.kills if kill.kind != "cancelled_after_failure"), None)
    troubles = [each for each in found if each.meaning.tier is Tier.MACHINE or not _is_teardown(job, each, kill)]
    return _without_later_lost_nodes(_without_raised_again(troubles))


def has_trained(attempt: Attempt) -> bool:
    return any(line.step or line.activity == "scored" for line in attempt.progress if line.activity != "preparing")


def _is_teardown(job: _Job, trouble: Trouble, kill: Event | None) -> bool:
    """What breaks while the job is being torn down is no cause, whether it was told to end or had finished."""
    if kill and precedes(kill, trouble.event):
        return True
    finish = job.attempt.finish
    ended_well = job.exit_codes <= {0} and not job.timeout
    return finish is not None and ended_well and precedes(finish, trouble.event) and _is_usual_at_exit(trouble)


def _is_usual_at_exit(trouble: Trouble) -> bool:
    """Connections and helper processes go in any order. An error in the program's last save is a real one."""
    event, process, meaning = trouble
    if process.error and process.error.kind == "exception":
        in_teardown = "teardown" in site_of(process.error.frames).phases
        if in_teardown or process.error.exception in _CLOSED_PIPES:
            return True
    return isinstance(event, Fault) and (meaning.tier > Tier.OWN or event.kind == "native_crash") and not event.code


def _without_raised_again(troubles: list[Trouble]) -> list[Trouble]:
    """A distributed checkpoint raises one rank's error on every rank."""
    if named := [each for each in troubles if getattr(each.event, "kind", None) == "checkpoint_failed"]:
        return [each for each in troubles if each.meaning.cause is not Cause.RANK_EXCEPTION] + named
    return troubles


def _without_later_lost_nodes(troubles: list[Trouble]) -> list[Trouble]:
    """A lost node makes its peers time out. It does not make them raise errors of their own beforehand."""
    bugs = [each for each in troubles if each.meaning.action == "fix_code"]
    if all(each.meaning.cause is Cause.CUDA_ERROR for each in bugs):
        return troubles
    return [
        each
        for each in troubles
        if each.meaning.cause is not Cause.NODE_FAILURE or not precedes(bugs[0].event, each.event)
    ]


def _faults(job: _Job) -> Iterator[Trouble]:
    for process in job.attempt.processes:
        for fault in process.faults:
            meaning = meaning_of(fault)
            if meaning and fault.kind in _KERNEL_KINDS:
                meaning = _placed(job, fault, process, meaning)
            if meaning and not _is_overtaken(job, fault, process, meaning):
                yield Trouble(fault, _on_that_gpu(job, fault) or process, meaning)


def _is_overtaken(job: _Job, fault: Fault, process: Process, meaning: Meaning) -> bool:
    """By a start that then succeeded, or by a timeout that came first."""
    if meaning.tier is Tier.JOINING and (job.formed or _joined_after(job, fault, process)):
        return True
    from_the_job = meaning.tier is not Tier.MACHINE and process.rank is None
    return from_the_job and job.timeout is not None and precedes(job.timeout, fault)


def _joined_after(job: _Job, fault: Fault, process: Process) -> bool:
    """The store's client logs each try that fails, and raises only at the last."""
    if job.last_joined is None or process.error:
        return False
    return fault.kind == "awaiting_store" or precedes(fault, job.last_joined)


def _placed(job: _Job, fault: Fault, process: Process, meaning: Meaning) -> Meaning | None:
    """The kernel log holds other jobs' events too. One counts on the job's hosts, shortly before the job failed."""
    if fault.speaker.host and job.hosts and None not in job.hosts and short_host(fault.speaker.host) not in job.hosts:
        return None
    if process.rank is not None or not job.failure_clocks:
        return meaning
    if fault.origin.clock is None or job.trouble_began is None:
        return meaning._replace(tier=Tier.HINT, certain=False)
    return meaning if -60 <= job.trouble_began - fault.origin.clock <= _KERNEL_LOG_REACH else None


def _on_that_gpu(job: _Job, fault: Fault) -> Process | None:
    if not fault.bus_id:
        return None
    domain, bus, device = (int(part, 16) for part in fault.bus_id.split(":"))
    owners = job.by_gpu.get((short_host(fault.speaker.host), f"{domain << 20 | bus << 12 | device << 4:x}"), [])
    return owners[0] if len(owners) == 1 else None


def _disagreements(attempt: Attempt) -> Iterator[Trouble]:
    for process in attempt.processes:
        for check in process.witnessed:
            if meaning := DISAGREEMENTS.get(check.kind):
                yield Trouble(check, process, meaning)


def _errors(job: _Job) -> Iterator[Trouble]:
    for process in job.attempt.processes:
        error = process.error or _fatal_last_words(job, process)
        if error and not process.faults and (meaning := _meaning_of_error(job, error, process)):
            yield Trouble(error, process, meaning)


def _fatal_last_words(job: _Job, process: Process) -> Stack | None:
    """Logged by a handler that then exited, or pasted without its frames."""
    error = process.last_words
    if error is None or job.anyone_waits or job.anyone_raised:
        return None
    launcher_gave_up = job.attempt.terminated and not job.attempt.exits and not job.attempt.kills
    return error if 1 in job.exit_codes or launcher_gave_up or not error.whole else None


def _meaning_of_error(job: _Job, error: Stack, process: Process) -> Meaning | None:
    if error.exception is None and (job.has_other_leads or error.kind != "exception"):
        return None  # a traceback that was cut off before it said what was raised
    if error.kind == "crash":
        signal = signal_number(error.exception) or 6
        what = f"crashed with {signal_name(signal)}"
        # An abort that says no more may be a watchdog's, whose own lines are missing.
        return Meaning(Cause.PROCESS_CRASH, Tier.OWN, what, "collect_more", certain=signal != 6 or bool(error.frames))
    if _is_garbled_object(error):
        return _GARBLED
    return None if (error.exception or "").endswith(_NO_ERROR_OF_A_RANK) else _meaning_of_exception(job, error, process)


def _meaning_of_exception(job: _Job, error: Stack, process: Process) -> Meaning:
    uncaught = error is process.error and (process.rank is not None or any(job.exit_codes))
    certain = uncaught and error.exception is not None
    what = f"raised {(error.exception or 'an exception').rpartition('.')[2]}"
    phases = site_of(error.frames).phases
    if error.exception == "StopIteration" and job.trained and job.attempt.terminated:
        return Meaning(Cause.UNEVEN_DATASET, Tier.OWN, f"ran out of batches, and {what}", "fix_code", True, False)
    if "evaluation" in phases or ("held_out_data" in phases and job.trained):
        return Meaning(Cause.EVALUATE_EXCEPTION, Tier.OWN, f"{what} during evaluation", "fix_code", True, certain)
    return Meaning(Cause.RANK_EXCEPTION, Tier.OWN, what, "fix_code", True, certain)


def _is_garbled_object(error: Stack) -> bool:
    unpickling = any(frame.function == "_tensor_to_object" for frame in error.frames[-3:])
    return unpickling and (error.exception or "").endswith(("UnpicklingError", "EOFError"))


def _crashes(job: _Job) -> Iterator[Trouble]:
    owners = {id(process.exit): process for process in job.attempt.ranks.values() if process.exit}
    owned_signals = {fatal_signal(process.exit) for process in owners.values()}
    for exit in job.attempt.exits:
        signal, process = fatal_signal(exit), owners.get(id(exit))
        if signal not in _CRASH_SIGNALS or (process is None and _may_be_an_echo(job, exit, owned_signals)):
            continue
        process = process or Process(local_rank=exit.local_rank, host=short_host(exit.host))
        if not _has_another_reason(job, exit, process):
            yield Trouble(exit, process, _meaning_of_signal(signal))


def _may_be_an_echo(job: _Job, exit: Exit, owned_signals: set[int | None]) -> bool:
    """With no rank to go by, an abort or a kill may be a waiter's, and any exit may repeat one that has a rank."""
    signal = fatal_signal(exit)
    if exit.launcher == "summary" or signal in owned_signals:
        return True
    if exit.launcher == "deepspeed" and signal == 9:
        return False  # it gives the code of the first worker that it finds dead, before it kills any
    return signal in (6, 9) and (bool(owned_signals) or job.anyone_waits)


def _has_another_reason(job: _Job, exit: Exit, process: Process) -> bool:
    if process.waits or process.faults or process.error:
        return True
    if fatal_signal(exit) == 6:  # an abort is usually the watchdog's
        return bool(job.timeout or job.nameless_clash or process.echo("monitor_aborts"))
    return fatal_signal(exit) == 9 and _is_clean_up(job, exit)


def _is_clean_up(job: _Job, kill: Exit) -> bool:
    return job.killed_by_force or (kill.launcher == "srun" and job.timeout is not None and precedes(job.timeout, kill))


def _meaning_of_signal(signal: int) -> Meaning:
    what = "was killed by SIGKILL" if signal == 9 else f"crashed with {signal_name(signal)}"
    # Whatever made a process abort has usually said so first.
    tier = Tier.HINT if signal == 6 else Tier.OWN
    return Meaning(Cause.PROCESS_CRASH, tier, what, "collect_more", signal != 6, certain=signal not in (6, 9))


def _failed_starts(job: _Job) -> Iterator[Trouble]:
    """Store and NCCL errors with no detail, which are causes only where nothing else is."""
    for process in job.attempt.processes:
        if process.echoes and (trouble := _store_error(job, process) or _nccl_error(job, process)):
            yield trouble
    members = [event for event in job.attempt.events.only(Identity) if event.kind.startswith("lightning_")]
    if members and not _got_past_joining(job, members):
        yield Trouble(members[-1], Process(), MEANINGS["awaiting_peers"]._replace(tier=Tier.HINT))


def _store_error(job: _Job, process: Process) -> Trouble | None:
    store = process.echo("store_timeout", "store_closed")
    if store is None or job.formed or process.echo("awaiting_unique_id"):
        return None
    starting = bool(process.waits) and process.wait.site.phase == "starting"
    if process.waits and not starting:
        return None
    return Trouble(store, process, MEANINGS["not_all_joined"]._replace(certain=starting))


def _nccl_error(job: _Job, process: Process) -> Trouble | None:
    error = next(filter(None, map(process.echo, NCCL_ERRORS_IN_MID_RUN)), None)
    if error is None or process.faults or job.lost_a_peer:
        return None
    return Trouble(error, process, NCCL_ERRORS_IN_MID_RUN[error.kind] if job.trained else NCCL_ERROR_AT_START)


def _got_past_joining(job: _Job, members: list[Identity]) -> bool:
    registered = "training_ended" in job.attempt.notices or any(e.kind == "lightning_registered" for e in members)
    return registered or job.formed or job.anyone_waits or job.anyone_raised
