"""Endings with no failure of the job's own: a kill from outside, a log that just stops, or success."""

import itertools
import statistics

from ..events import Event, Kill, Notice, Progress, Stopped
from ..timeline import Attempt, fatal_signal, signal_name, signal_number, site_of
from .findings import HIGH, LOW, MEDIUM, POSSIBLE, Finding, cite, locate, precedes
from .stall import Stall
from .troubles import has_trained
from .wording import duration, who

_QUIET_SECONDS = 600
_REASONS = {
    "time_limit": ("reached the scheduler's time limit", "fix_setup"),
    "preempted": ("was preempted", "retry"),
    "cancelled": ("was cancelled", "retry"),
}


def outside_kill(attempt: Attempt, stall: Stall | None) -> Finding | None:
    kills = [kill for kill in attempt.kills if kill.kind != "cancelled_after_failure"]
    event: Event | None = min(kills, key=lambda kill: kill.kind not in ("time_limit", "preempted"), default=None)
    signal = signal_number(event.signal) if isinstance(event, Kill) else None
    if event is None:
        event, signal = _unannounced_signal(attempt)
    if event is None:
        return None
    what, action = _REASONS.get(
        getattr(event, "kind", ""), (f"was ended from outside by {signal_name(signal or 15)}", "retry")
    )
    if signal == 2:
        what, action = "was interrupted with Ctrl-C", "none"
    evidence = [cite(event, "the job was told to end")]
    if quiet := _quiet_before(attempt, event):
        last, seconds = quiet
        summary = f"the job hung: it printed no progress for {duration(seconds)} before it {what}"
        evidence.insert(0, cite(last, "the last progress"))
        return Finding("undetermined", POSSIBLE + 0.1 if stall else LOW, summary, evidence, action="collect_more")
    finding = Finding("external_kill", HIGH, f"the job {what}, with nothing wrong before that", evidence, action=action)
    finding.all_ranks, finding.kind = True, getattr(event, "kind", None) if signal != 1 else "hangup"
    failed_first = any(exit.exit_code and fatal_signal(exit) != 15 and precedes(exit, event) for exit in attempt.exits)
    if failed_first or (stall and _was_stalled(stall, kills[0] if kills else event)):
        finding.weight = POSSIBLE - 0.1
        finding.against.append("the job had already failed or stalled")
    elif stall and stall.odd:
        finding.weight = MEDIUM + 0.9
        if len(stall.odd) == 1 and (sample := stall.odd[0].sample) and len(stall.rest) > 1:
            waited = f"{who(stall.rest)} waited for {who(stall.odd)}"
            finding.summary = f"the job {what} while {waited}; the log cannot tell whether it had stalled"
            finding.suspects, finding.location = stall.odd, locate(site_of(sample.frames).user_frames)
            finding.evidence += [*stall.evidence, cite(sample, f"{who(stall.odd)} was outside any collective")]
            finding.weight, finding.kind = LOW + 0.9, "maybe_stalled"
    elif not attempt.progress or (signal == 15 and attempt.world_size > 8):
        finding.weight = MEDIUM  # a launcher is also sent SIGTERM when another node's has failed
    return finding


def _unannounced_signal(attempt: Attempt) -> tuple[Event | None, int | None]:
    for process in attempt.processes:
        if process.sample and process.sample.exception == "KeyboardInterrupt":
            return process.sample, 2
    first = attempt.exits[0] if attempt.exits else None
    if first and fatal_signal(first) in (1, 2, 15):
        own_doing = any(event.pid == first.pid for event in attempt.events.only(Stopped))
        return (None, None) if own_doing else (first, fatal_signal(first))
    return None, None


def _was_stalled(stall: Stall, kill: Event) -> bool:
    """Ranks are always somewhere when a kill arrives. It takes a timeout, or calls that cannot pair, to show a hang."""
    if stall.pattern == "elsewhere" and stall.odd_call and stall.rest_call:
        return stall.odd_call.seq_num is not None or stall.odd_call.is_barrier != stall.rest_call.is_barrier
    waits = [process.wait for process in (*stall.rest, *stall.odd) if process.waits]
    # Nobody takes stack dumps of a job that seems well.
    if not waits or any(process.sample and not process.sample.exception for process in stall.odd):
        return stall.named
    return any(wait.event is not kill and (wait.timeout_ms or precedes(wait.event, kill)) for wait in waits)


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
    if moving := next((p.sample for p in attempt.processes if p.sample and p.sample.moved), None):
        evidence = [cite(moving, "its stack changed between samples")]
        return Finding(
            "no_failure", MEDIUM, "the job is running, and not hung", evidence, action="none", outcome="unfinished"
        )
    if last_words := next((line for line in attempt.progress if line.ends_file and line.activity == "gave_up"), None):
        evidence = [cite(last_words, "the program's last words")]
        return Finding(
            "undetermined", LOW, "the program gave up, for a reason of its own", evidence, action="collect_more"
        )
    done = _completion(attempt)
    frozen = _frozen_step(attempt, done)
    sample = next((process.sample for process in attempt.processes if process.sample), None)
    if stop := frozen or sample:
        where = f"at step {frozen.step:,} of {frozen.total:,}" if frozen else "with no rank in a collective"
        summary = f"the log stops in mid-run, {where}, with no error; the job hung, was killed, or is still running"
        evidence = [cite(stop, "the last sign of the job")]
        return Finding(
            "undetermined", LOW, summary, evidence, action="collect_more", outcome="unfinished", kind="frozen"
        )
    if done:
        return Finding(
            "no_failure",
            HIGH if not isinstance(done, Progress) or has_trained(attempt) or len(attempt.progress) > 2 else LOW,
            "the job ran to its end",
            [cite(done, "the end of the run")],
            action="none",
            outcome="completed",
        )
    summary = "the log shows no sign of a failure, but not the end of the run either"
    return Finding("no_failure", LOW, summary, action="none", outcome="unknown")
