"""Errors of a rank's or a machine's own. The earliest that the job did not survive is primary."""

import functools
from collections import Counter, defaultdict
from typing import NamedTuple

from ..events import Event, Exit, Fault, Stack, StuckWork
from ..timeline import Attempt, Process, fatal_signal, short_host, signal_name, signal_number, site_of
from .faults import JOINING, LINK, MACHINE, OWN, Meaning, meaning_of
from .findings import HIGH, LOW, MEDIUM, POSSIBLE, Evidence, Finding, cite, locate, precedes
from .wording import ranks_in_words, who

_CRASH_SIGNALS = (4, 6, 7, 8, 9, 11)
_KERNEL_KINDS = ("xid", "oom_killer", "switch_failed")
_KERNEL_LOG_REACH = 3 * 3600


class Trouble(NamedTuple):
    event: Event
    process: Process
    meaning: Meaning


def own_failures(attempt: Attempt) -> list[Finding]:
    """One finding to a cause. Only the primary one has its full weight."""
    timeout = next((event for event in attempt.events if isinstance(event, StuckWork) and event.timed_out), None)
    troubles = [*_faults(attempt, timeout), *_errors(attempt), *_crashes(attempt, timeout), *_failed_starts(attempt)]
    kills = [kill for kill in attempt.kills if kill.kind != "cancelled_after_failure"][:1]
    # What breaks while the job is being torn down is no cause.
    troubles = [t for t in troubles if t.meaning.tier == MACHINE or not any(precedes(k, t.event) for k in kills)]
    by_cause: dict[str, list[Trouble]] = defaultdict(list)
    for trouble in troubles:
        by_cause[trouble.meaning.cause].append(trouble)
    ordered = sorted(by_cause.values(), key=functools.cmp_to_key(_compare))
    findings = [_finding(attempt, each, troubles, timeout) for each in ordered]
    for later in findings[1:]:
        later.weight = POSSIBLE
        later.against.append("it probably follows from the earlier error")
    return findings


def _tier(troubles: list[Trouble]) -> int:
    # A signal says less than any message of the process that it ended.
    return min(2 * each.meaning.tier + _is_bare_signal(each) for each in troubles)


def _is_bare_signal(trouble: Trouble) -> bool:
    return isinstance(trouble.event, Exit) or getattr(trouble.event, "kind", None) == "crash"


def _compare(one: list[Trouble], other: list[Trouble]) -> int:
    return _tier(one) - _tier(other) or precedes(other[0].event, one[0].event) - precedes(one[0].event, other[0].event)


def _has_trained(attempt: Attempt) -> bool:
    return any(line.step or line.activity == "scored" for line in attempt.progress if line.activity != "preparing")


def _has_formed(attempt: Attempt) -> bool:
    calls = (wait for process in attempt.processes for wait in process.waits)
    in_collective = any(call.seq_num or (call.frames and call.site.phase != "starting") for call in calls)
    return in_collective or _has_trained(attempt) or attempt.closed_communicators is not None


def _survived(attempt: Attempt, event: Event, process: Process) -> bool:
    """Whether training went on. A dying process flushes old output, so only one that did not die can show it."""
    if (process.error and process.rank is not None) or (process.exit and process.exit.exit_code and not process.waits):
        return False
    if process.error and attempt.exits:
        return False
    lines = process.progress or attempt.progress
    later = [line for line in lines[-40:] if precedes(event, line)]
    steps = {(line.epoch, line.step) for line in later if line.step is not None or line.epoch is not None}
    return len(steps) >= 3 or (not attempt.exits and any(line.activity == "finished" for line in later))


def _faults(attempt: Attempt, timeout: Event | None) -> list[Trouble]:
    troubles = []
    formed = _has_formed(attempt)
    for process in attempt.processes:
        for fault in process.faults:
            meaning = meaning_of(fault)
            if meaning is None or (meaning.tier == JOINING and formed) or _survived(attempt, fault, process):
                continue
            if fault.kind in _KERNEL_KINDS and not (meaning := _placed(attempt, fault, process, meaning)):
                continue
            if timeout and meaning.tier != MACHINE and process.rank is None and precedes(timeout, fault):
                continue
            troubles.append(Trouble(fault, _on_that_gpu(attempt, fault) or process, meaning))
    return troubles


def _placed(attempt: Attempt, fault: Fault, process: Process, meaning: Meaning) -> Meaning | None:
    """The kernel log holds other jobs' events too. One counts on the job's hosts, shortly before the job failed."""
    hosts = {each.host for each in attempt.ranks.values()}
    if fault.speaker.host and hosts and None not in hosts and short_host(fault.speaker.host) not in hosts:
        return None
    others = [
        e for e in attempt.events if e.is_failure and getattr(e, "kind", None) not in (*_KERNEL_KINDS, "gpu_failed")
    ]
    if process.rank is not None or not others:
        return meaning
    failed_at = min((event.origin.clock for event in others if event.origin.clock is not None), default=None)
    if fault.origin.clock is None or failed_at is None:
        return meaning._replace(tier=JOINING + 1, certain=False)
    began = min((wait.began for p in attempt.ranks.values() for wait in p.waits if wait.began), default=failed_at)
    return meaning if -60 <= began - fault.origin.clock <= _KERNEL_LOG_REACH else None


def _on_that_gpu(attempt: Attempt, fault: Fault) -> Process | None:
    if not fault.bus_id:
        return None
    domain, bus, device = (int(part, 16) for part in fault.bus_id.split(":"))
    bus_id, host = f"{domain << 20 | bus << 12 | device << 4:x}", short_host(fault.speaker.host)
    owners = [p for p in attempt.ranks.values() if p.bus_id == bus_id and host in (None, p.host)]
    return owners[0] if len(owners) == 1 else None


def _errors(attempt: Attempt) -> list[Trouble]:
    troubles = []
    failed = any(exit.exit_code == 1 for exit in attempt.exits)
    explained = any(process.error or process.waits for process in attempt.processes)
    explained_otherwise = any(p.waits or p.faults or fatal_signal(p.exit) == 9 for p in attempt.processes)
    explained_otherwise |= any(fatal_signal(exit) not in (None, 15) for exit in attempt.exits)
    for process in attempt.processes:
        error = process.error
        if not error and process.caught and not explained and (failed or not process.caught[-1].whole):
            error = process.caught[-1]  # logged by a handler that then exited, or pasted without its frames
        if not error or process.faults or _survived(attempt, error, process):
            continue
        if error.exception is None and (explained_otherwise or error.kind != "exception"):
            continue  # a traceback that was cut off before it said what was raised
        if error.kind == "crash":
            name = signal_name(signal_number(error.exception) or 6)
            troubles.append(
                Trouble(error, process, Meaning("process_crash", OWN, f"crashed with {name}", "collect_more"))
            )
        elif error.exception != "SystemExit":
            in_evaluation = "evaluation" in site_of(error.frames).phases
            what = f"raised {(error.exception or 'an exception').rpartition('.')[2]}"
            cause = "evaluate_exception" if in_evaluation else "rank_exception"
            certain = error is process.error and error.exception is not None
            meaning = Meaning(cause, OWN, what + " during evaluation" * in_evaluation, "fix_code", True, certain)
            troubles.append(Trouble(error, process, meaning))
    return troubles


def _crashes(attempt: Attempt, timeout: Event | None) -> list[Trouble]:
    owners = {id(process.exit): process for process in attempt.ranks.values() if process.exit}
    troubles = []
    forced = any(getattr(event, "forced", False) for event in attempt.events)
    for exit in attempt.exits:
        signal = fatal_signal(exit)
        process = owners.get(id(exit))
        if signal not in _CRASH_SIGNALS or (process is None and exit.launcher == "summary"):
            continue
        if process is None and (owners or any(each.waits for each in attempt.processes)):
            continue
        process = process or Process(local_rank=exit.local_rank, host=short_host(exit.host))
        if process.waits or process.faults or process.error or (signal == 9 and forced):
            continue
        # An abort is usually the watchdog's, and a kill after a timeout is the clean-up.
        if timeout and (signal == 6 or (signal == 9 and (precedes(timeout, exit) and exit.launcher == "srun"))):
            continue
        if signal == 6 and any(each.echo("size_differs") for each in attempt.unnamed):
            continue
        what = "was killed by SIGKILL" if signal == 9 else f"crashed with {signal_name(signal or 0)}"
        # Whatever made a process abort has usually said so first.
        tier = JOINING + 1 if signal == 6 else OWN
        meaning = Meaning("process_crash", tier, what, "collect_more", signal != 6, certain=signal not in (6, 9))
        troubles.append(Trouble(exit, process, meaning))
    return troubles


def _failed_starts(attempt: Attempt) -> list[Trouble]:
    """Store and NCCL errors with no detail, which are causes only where nothing else is."""
    troubles = []
    formed = _has_formed(attempt)
    for process in attempt.processes:
        starting = bool(process.waits) and process.wait.site.phase == "starting"
        store = process.echo("store_timeout", "store_closed")
        if store and not formed and not process.echo("awaiting_unique_id") and (starting or not process.waits):
            meaning = Meaning(
                "rendezvous_failure",
                JOINING,
                "never started, because not all ranks joined",
                "fix_setup",
                False,
                starting,
            )
            troubles.append(Trouble(store, process, meaning))
        elif (
            (error := process.echo("nccl_error")) and not process.echo("closed", "size_differs") and not process.faults
        ):
            running = _has_trained(attempt)
            cause, action = ("network_fault", "retry") if running else ("transport_setup", "fix_setup")
            what = f"got an NCCL error {'in mid-run' if running else 'before training began'}"
            if not any(each.echo("closed") for each in attempt.processes):
                troubles.append(Trouble(error, process, Meaning(cause, JOINING + 1, what, action, False, False)))
    return troubles


def _finding(attempt: Attempt, troubles: list[Trouble], everything: list[Trouble], timeout: Event | None) -> Finding:
    event, process, meaning = min(troubles, key=lambda each: (each.meaning.tier, each.process.rank is None))
    if meaning.cause == "host_out_of_memory":
        troubles = troubles + [
            each for each in everything if isinstance(each.event, Exit) and fatal_signal(each.event) == 9
        ]
    affected = list({each.process: None for each in troubles if each.meaning.names_speaker})
    ranked = [each for each in affected if each.rank is not None]
    finding = Finding(meaning.cause, HIGH + 1, "", action=meaning.action, kind=getattr(event, "kind", None))
    if not meaning.certain:
        finding.weight = MEDIUM + 0.9 if meaning.tier <= LINK else LOW + 0.6
    if timeout and precedes(timeout, event) and meaning.tier != MACHINE:
        finding.weight = min(finding.weight, MEDIUM + 0.5)
    _assign_blame(attempt, finding, affected, ranked)
    what = meaning.what
    if finding.all_ranks and meaning.cause == "evaluate_exception":
        finding.cause = "rank_exception"  # nobody was sent elsewhere: it is a plain bug
    subject = "every rank" if finding.all_ranks else who(ranked or affected[:1]) if affected else "the job"
    if isinstance(event, Fault) and event.kind in ("host_out_of_memory", "native_crash") and not ranked:
        subject = "the job"
    detail = f": {event.message[:120]}" if isinstance(event, Stack) and event.message else ""
    finding.summary = f"{subject} {what}{detail}"
    finding.evidence = _evidence(attempt, troubles, event, ranked)
    if process.error and meaning.cause not in (
        "gpu_hardware",
        "transport_setup",
        "network_fault",
        "rendezvous_failure",
    ):
        finding.location = locate(site_of(process.error.frames).user_frames)
    _name_hosts(attempt, finding, troubles)
    if meaning.cause == "rendezvous_failure":
        _name_the_missing(attempt, finding, troubles)
    return finding


def _assign_blame(attempt: Attempt, finding: Finding, affected: list[Process], ranked: list[Process]) -> None:
    nameless = [process for process in affected if process.rank is None and process.error]
    world = attempt.world_size
    sure_of_size = attempt.world_size_known or bool(attempt.exits)
    if world > 1 and max(len(ranked), len(nameless)) >= world and (sure_of_size or len(ranked) > 2):
        finding.all_ranks = True
        return
    others_went_on = any(process.waits for process in attempt.ranks.values() if process not in ranked)
    # A bug that several ranks hit at once would have hit the rest too, had the launcher let them get there.
    race = finding.cause.endswith("_exception") and len(ranked) > 1 and not others_went_on
    # More faults than names: the launcher shows only the first process that it saw die.
    hidden = len(ranked) == 1 and len(nameless) > 1
    finding.culprits, finding.suspects = ([], ranked) if race or hidden else (ranked, [])
    if (race or len(nameless) > 1) and finding.cause == "evaluate_exception":
        finding.cause = "rank_exception"


def _evidence(attempt: Attempt, troubles: list[Trouble], first: Event, ranked: list[Process]) -> list[Evidence]:
    others = len({each.process for each in troubles if each.process.rank is not None}) - 1
    note = "the first error that the job did not survive"
    evidence = [cite(first, note + (f"; {others:,} other rank{'s' * (others > 1)} failed alike" if others > 0 else ""))]
    exits = [process.exit for process in ranked[:1] if process.exit and process.exit is not first]
    evidence += [cite(exit, f"the launcher saw {who(ranked[:1])} end") for exit in exits]
    victims = [process for process in attempt.ranks.values() if process.waits and process not in ranked]
    if victims and ranked:
        evidence.append(cite(victims[0].wait.event, f"an echo: {who(victims)} only lost a peer"))
    return evidence


def _name_hosts(attempt: Attempt, finding: Finding, troubles: list[Trouble]) -> None:
    faults = [(each.event, each.process) for each in troubles if isinstance(each.event, Fault)]
    hosts: set[str | None] = set()
    if finding.cause == "node_failure":
        hosts = {short_host(fault.host) for fault, _ in faults}
    elif finding.action == "exclude_and_retry":
        own = [(fault, process) for fault, process in faults if meaning_of(fault).action == finding.action]  # type: ignore[union-attr]
        hosts = {process.host or short_host(fault.speaker.host) for fault, process in own}
    elif finding.cause == "network_fault":
        # One pair implicates only the link. Several hosts that all lose one peer implicate that peer.
        pairs = {(process.host or fault.speaker.host, fault.peer) for fault, process in faults if fault.peer}
        accused = Counter(peer for _, peer in pairs).most_common(2)
        if accused and accused[0][1] >= 2 and (len(accused) == 1 or accused[1][1] < accused[0][1]):
            hosts = {attempt.hosts_by_address.get(accused[0][0] or "", accused[0][0])}
            finding.action = "exclude_and_retry"
    finding.bad_hosts = sorted(host for host in hosts if host)
    if finding.bad_hosts and not finding.culprits:
        finding.summary += f" ({', '.join(finding.bad_hosts[:4])})"
    if finding.action == "exclude_and_retry" and not finding.bad_hosts:
        finding.action = "retry"


def _name_the_missing(attempt: Attempt, finding: Finding, troubles: list[Trouble]) -> None:
    """The store's count says how many are missing. If just that many are unheard of, they are the ones."""
    counts = [each.event for each in troubles if isinstance(each.event, Fault) and each.event.joined is not None]
    arrived = {each.process.rank for each in troubles}
    missing = [rank for rank in range(attempt.world_size) if rank not in arrived]
    if counts and missing and len(missing) == (counts[-1].world_size or 0) - (counts[-1].joined or 0):
        finding.culprits = [attempt.ranks.get(rank) or Process(rank) for rank in missing]
        finding.summary = f"the job never started, because {ranks_in_words(missing)} did not join"
