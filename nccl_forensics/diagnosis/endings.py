"""Endings with no failure of the job's own: a kill from outside, a log that just stops, or success."""

import itertools
import statistics

from ..events import Event, Exit, Kill, Notice, Progress, Stopped
from ..timeline import Attempt, Call, Process, fatal_signal, signal_name, signal_number, site_of
from .findings import HIGH, LOW, MEDIUM, POSSIBLE, Finding, cite, locate, precedes
from .stall import Stall
from .troubles import has_trained
from .wording import duration, who

_QUIET_SECONDS = 600
_STEP_SECONDS = 60
"""A wait that began no longer than this before a signal may be part of a healthy step."""
_REASONS = {
    "time_limit": ("reached the scheduler's time limit", "fix_setup"),
    "preempted": ("was preempted", "retry"),
    "cancelled": ("was cancelled", "retry"),
}


def outside_kill(attempt: Attempt, stall: Stall | None) -> Finding | None:
    kills = [kill for kill in attempt.kills if kill.kind != "cancelled_after_failure"]
    event, signal = _announced_signal(kills) if kills else _unannounced_signal(attempt)
    if event is None:
        return None
    what, action = _reason(event, signal)
    evidence = [cite(event, "the job was told to end")]
    if quiet := _quiet_before(attempt, event):
        last, seconds = quiet
        summary = f"the job hung: it printed no progress for {duration(seconds)} before it {what}"
        evidence.insert(0, cite(last, "the last progress"))
        return Finding("undetermined", POSSIBLE + 0.1 if stall else LOW, summary, evidence, action="collect_more")
    finding = Finding("external_kill", HIGH, f"the job {what}, with nothing wrong before that", evidence, action=action)
    finding.all_ranks, finding.kind = True, getattr(event, "kind", None) if signal != 1 else "hangup"
    if _failed_first(attempt, event) or _was_stalled(stall, [*kills, event][0]):
        finding.weight = POSSIBLE - 0.1
        finding.against.append("the job had already failed or stalled")
    else:
        _weigh_kill(attempt, stall, finding, what, signal)
    return finding


def _announced_signal(kills: list[Kill]) -> tuple[Event | None, int | None]:
    kill = min(kills, key=lambda kill: kill.kind not in ("time_limit", "preempted"))
    return kill, signal_number(kill.signal)


def _unannounced_signal(attempt: Attempt) -> tuple[Event | None, int | None]:
    for process in attempt.processes:
        if process.sample and process.sample.exception == "KeyboardInterrupt":
            return process.sample, 2
    if attempt.exits:
        return _signalled_exit(attempt, attempt.exits[0])
    # After the job's finish, a shell's `Terminated` is that of some helper.
    return None if attempt.finish else attempt.notices.get("shell_terminated"), 15


def _signalled_exit(attempt: Attempt, exit: Exit) -> tuple[Event | None, int | None]:
    own_doing = any(event.pid == exit.pid for event in attempt.events.only(Stopped))
    return (exit, fatal_signal(exit)) if fatal_signal(exit) in (1, 2, 15) and not own_doing else (None, None)


def _reason(kill: Event, signal: int | None) -> tuple[str, str]:
    """What happened to the job, and the action."""
    if signal == 2:
        return "was interrupted with Ctrl-C", "none"
    return _REASONS.get(getattr(kill, "kind", ""), (f"was ended from outside by {signal_name(signal or 15)}", "retry"))


def _failed_first(attempt: Attempt, kill: Event) -> bool:
    return any(exit.exit_code and fatal_signal(exit) != 15 and precedes(exit, kill) for exit in attempt.exits)


def _weigh_kill(attempt: Attempt, stall: Stall | None, finding: Finding, what: str, signal: int | None) -> None:
    if stall and any(map(_timed_out, stall.rest)):
        _add_those_left_waiting(stall, finding, what)
    elif stall and stall.odd:
        _add_laggard(stall, finding, what)
    elif not attempt.progress or finding.kind == "shell_terminated" or (signal == 15 and attempt.world_size > 8):
        finding.weight = MEDIUM  # a launcher is also sent SIGTERM when another node's has failed


def _timed_out(process: Process) -> bool:
    return bool(process.waits and process.wait.timeout_ms)


def _add_those_left_waiting(stall: Stall, finding: Finding, what: str) -> None:
    """The signal did not end these ranks, which then timed out waiting for those that it did."""
    finding.weight = MEDIUM + 0.9
    finding.summary = f"the job {what}; {who(stall.rest)} lived on, and timed out afterwards"
    finding.evidence += stall.evidence[:1]
    if stall.pattern == "absent":
        finding.all_ranks, finding.suspects = False, stall.odd


def _add_laggard(stall: Stall, finding: Finding, what: str) -> None:
    finding.weight = MEDIUM + 0.9
    if len(stall.odd) == 1 and (sample := stall.odd[0].sample) and len(stall.rest) > 1:
        waited = f"{who(stall.rest)} waited for {who(stall.odd)}"
        finding.summary = f"the job {what} while {waited}; the log cannot tell whether it had stalled"
        finding.suspects, finding.location = stall.odd, locate(site_of(sample.frames).user_frames)
        finding.evidence += [*stall.evidence, cite(sample, f"{who(stall.odd)} was outside any collective")]
        finding.weight, finding.kind = LOW + 0.9, "maybe_stalled"


def _was_stalled(stall: Stall | None, kill: Event) -> bool:
    """Ranks are always somewhere when a kill arrives. It takes a timeout, or calls that cannot pair, to show a hang."""
    if stall is None:
        return False
    if stall.pattern == "elsewhere" and stall.odd_call and stall.rest_call:
        return stall.odd_call.seq_num is not None or stall.odd_call.is_barrier != stall.rest_call.is_barrier
    return _waited_before(stall, kill)


def _waited_before(stall: Stall, kill: Event) -> bool:
    waits = [process.wait for process in (*stall.rest, *stall.odd) if process.waits]
    # Nobody takes stack dumps of a job that seems well.
    if not waits or any(process.sample and not process.sample.exception for process in stall.odd):
        return stall.named
    return any(_began_before(wait, kill) for wait in waits)


def _began_before(wait: Call, kill: Event) -> bool:
    """A rank that a signal does not end waits for those that it did, and times out a whole period later."""
    if not wait.timeout_ms:
        return precedes(wait.event, kill)
    if wait.began is not None and kill.origin.clock is not None:
        return wait.began < kill.origin.clock - min(_STEP_SECONDS, wait.timeout_ms / 2000)
    return not precedes(kill, wait.event)


def _quiet_before(attempt: Attempt, kill: Event) -> tuple[Progress, int] | None:
    timed = [
        line for line in attempt.progress if line.origin.clock is not None and (line.step or line.epoch is not None)
    ]
    clocks = sorted({line.origin.clock or 0 for line in timed})
    started, bars = attempt.notices.get("trainer_started"), [line for line in attempt.progress if line.is_bar]
    if not clocks and bars and started and started.origin.clock is not None and kill.origin.clock is not None:
        # The Trainer draws one bar for the whole run, so its elapsed time dates the last step.
        bar = max(bars, key=lambda line: line.elapsed_s or 0)
        quiet, pace = (
            kill.origin.clock - started.origin.clock - (bar.elapsed_s or 0),
            (bar.elapsed_s or 0) / (bar.step or 1),
        )
        return (bar, quiet) if quiet > max(3 * _QUIET_SECONDS, 10 * pace, (bar.elapsed_s or 0) / 5) else None
    if len(clocks) < 3 or kill.origin.clock is None:
        return None
    pace = statistics.median(later - earlier for earlier, later in itertools.pairwise(clocks))
    quiet = kill.origin.clock - max(line.origin.clock or 0 for line in attempt.progress)
    patience = 60 if getattr(kill, "signal", None) in ("2", "SIGINT") else _QUIET_SECONDS
    return (timed[-1], quiet) if quiet > max(patience, 10 * pace) else None


def unexplained_exit(attempt: Attempt) -> Finding | None:
    failed = [exit for exit in attempt.exits if exit.exit_code != 0]
    others = attempt.events.only(Stopped, Kill)
    others += [echo for process in attempt.processes for echo in process.echoes]
    if not failed and not others:
        return None
    if not failed:
        if not any(isinstance(event, (Stopped, Kill)) for event in others) and _completion(attempt):
            return None  # store errors at shutdown
        summary = "the job failed, and these lines are only what followed"
        return Finding(
            "undetermined", POSSIBLE + 0.05, summary, [cite(others[0], "an effect, not a cause")], action="collect_more"
        )
    done = attempt.notices.get("training_ended") or attempt.closed_communicators
    if done and all(exit.launcher == "srun" and not fatal_signal(exit) and precedes(done, exit) for exit in failed):
        return None  # the batch script's own last command
    first = [
        process
        for process in attempt.ranks.values()
        if process.exit and process.exit.exit_code and fatal_signal(process.exit) != 15
        if not process.echo("monitor_aborts")  # it was told to end by another rank
    ]
    summary = f"{who(first)} ended with an error that is not in these logs"
    finding = Finding(
        "undetermined", POSSIBLE + 0.05, summary, [cite(failed[0], "the launcher's account")], action="collect_more"
    )
    finding.suspects, finding.kind = first, "no_output"
    return finding


def _completion(attempt: Attempt) -> Event | None:
    recent = attempt.progress[-max(12, 2 * attempt.world_size) :]
    steps = [line for line in recent if line.step is not None and not line.activity]
    finished = (
        line
        for line in reversed(recent)
        if line.activity == "finished" and sum(precedes(line, step) for step in steps) < 2
        if line.epoch is None or not steps or not precedes(line, steps[-1])
    )
    clean_exit = next((exit for exit in attempt.exits if exit.exit_code == 0), None)
    return attempt.notices.get("training_ended") or next(finished, None) or attempt.closed_communicators or clean_exit


def _frozen_step(attempt: Attempt, done: Event | None) -> Progress | None:
    """A file's last line, if it shows a loop that had not finished."""
    last = (line for line in attempt.progress if line.ends_file and line.total and (line.step or 0) < line.total)
    line = next((line for line in last if not done or precedes(done, line)), None)
    if line is None:
        return None
    if line.activity:
        return line if line.is_bar else None
    # A trainer that stops early draws its bar once more.
    redrawn = isinstance(done, Notice) and (line.origin.line or 0) - (done.origin.line or 0) <= 2
    return None if redrawn else line


def quiet_ending(attempt: Attempt) -> Finding:
    done = _completion(attempt)
    if finding := _still_running(attempt) or _last_words(attempt) or _cut_off(attempt, done):
        return finding
    if done is None:
        summary = "the log shows no sign of a failure, but not the end of the run either"
        return Finding("no_failure", LOW, summary, action="none", outcome="unknown")
    sure = not isinstance(done, Progress) or has_trained(attempt) or len(attempt.progress) > 2
    evidence = [cite(done, "the end of the run")]
    weight = HIGH if sure else LOW
    return Finding("no_failure", weight, "the job ran to its end", evidence, action="none", outcome="completed")


def _still_running(attempt: Attempt) -> Finding | None:
    if moving := next((p.sample for p in attempt.processes if p.sample and p.sample.moved), None):
        evidence = [cite(moving, "its stack changed between samples")]
        summary = "the job is running, and not hung"
        return Finding("no_failure", MEDIUM, summary, evidence, action="none", outcome="unfinished")
    return None


def _last_words(attempt: Attempt) -> Finding | None:
    if line := next((line for line in attempt.progress if line.ends_file and line.activity == "gave_up"), None):
        evidence = [cite(line, "the program's last words")]
        summary = "the program gave up, for a reason of its own"
        return Finding("undetermined", LOW, summary, evidence, action="collect_more")
    return None


def _cut_off(attempt: Attempt, done: Event | None) -> Finding | None:
    stop: Event | None
    if stop := attempt.notices.get("stall_suspected"):
        where = "after a warning that some ranks lag"
    elif stop := _frozen_step(attempt, done):
        where = f"at step {stop.step:,} of {stop.total:,}"
    elif stop := next((process.sample for process in attempt.processes if process.sample), None):
        where = "with no rank in a collective"
    else:
        return None
    summary = f"the log stops in mid-run, {where}, with no error; the job hung, was killed, or is still running"
    evidence = [cite(stop, "the last sign of the job")]
    return Finding("undetermined", LOW, summary, evidence, action="collect_more", outcome="unfinished", kind="frozen")
