"""Endings with no error and no hang to explain: an exit without a reason, a log that just stops, or success."""

from dataclasses import dataclass
from enum import Enum, auto

from ...events import Event, Exit, Kill, Notice, Progress, Stopped, precedes
from ...timeline import Attempt, Process, fatal_signal
from ...timeline.facts import Quiet
from ..findings import Action, Cause, Claim, Confidence, Finding, Outcome
from ..hangs import Hang
from .troubles import has_trained


class How(Enum):
    KILLED_AT_WORK = auto()
    KILLED_UNDATED = auto()
    """Nothing shows when the job last made progress."""
    KILLED_IN_PART = auto()
    """Some ranks lived on, and timed out waiting for the rest."""
    KILLED_WITH_LAGGARD = auto()
    KILLED_TOO_LATE = auto()
    """The job had already failed or stalled."""
    HUNG_THEN_KILLED = auto()
    ONLY_EFFECTS = auto()
    UNEXPLAINED_EXIT = auto()
    GAVE_UP = auto()
    CUT_OFF = auto()
    RUNNING = auto()
    NO_END = auto()
    COMPLETED = auto()
    UNREAD = auto()
    UNRECOGNISED = auto()
    MIXED_JOBS = auto()
    SEVERAL_JOBS = auto()


@dataclass(eq=False, kw_only=True)
class Ending(Finding):
    how: How
    cause: Cause = Cause.UNDETERMINED
    claim: Claim = Claim.ENDING
    action: Action = "collect_more"
    event: Event | None = None
    signal: int | None = None
    quiet: Quiet | None = None
    hang: Hang | None = None
    """How the ranks stood when the kill came."""
    rivals: tuple[tuple[Attempt, Finding], ...] = ()
    """The failed jobs, of several that may be the newest."""

    @property
    def is_about_the_input(self) -> bool:
        return self.how in (How.UNREAD, How.UNRECOGNISED, How.MIXED_JOBS, How.SEVERAL_JOBS)

    @property
    def follows_a_timeout(self) -> bool:
        """A kill that only cleared up after it."""
        return self.how is How.KILLED_TOO_LATE and self.hang is not None and self.hang.standoff.has_timed_out

    @property
    def is_silence(self) -> bool:
        return self.how in (How.HUNG_THEN_KILLED, How.CUT_OFF)


def mixture(attempt: Attempt) -> Ending | None:
    return Ending(how=How.MIXED_JOBS, kind="mixed_jobs") if attempt.twins else None


def other_ending(attempt: Attempt) -> Ending:
    if attempt.unread:
        return Ending(how=How.UNREAD, event=attempt.unread[0], kind="unread")
    done = _completion(attempt)
    failed = [exit for exit in attempt.exits if exit.exit_code != 0]
    ending = _unexplained_exit(attempt, failed) if failed else _only_effects(attempt, done)
    if not ending and (status := attempt.notices.get("run_failed")):
        return Ending(how=How.UNEXPLAINED_EXIT, event=status)
    return ending or _still_running(attempt) or _gave_up(attempt) or _cut_off(attempt, done) or _success(attempt, done)


def _only_effects(attempt: Attempt, done: Event | None) -> Ending | None:
    effects: list[Event] = attempt.events.only(Stopped, Kill)
    if not done:  # after the end, they are store errors at shutdown
        effects += [echo for process in attempt.processes for echo in process.echoes]
    return Ending(how=How.ONLY_EFFECTS, event=effects[0]) if effects else None


def _unexplained_exit(attempt: Attempt, failed: list[Exit]) -> Ending | None:
    done = attempt.notices.get("training_ended") or attempt.closed_communicators
    if done and all(exit.launcher == "srun" and not fatal_signal(exit) and precedes(done, exit) for exit in failed):
        return None  # the batch script's own last command
    first = list(filter(_failed_unasked, attempt.ranks.values()))
    return Ending(how=How.UNEXPLAINED_EXIT, event=failed[0], suspects=first, kind="no_output")


def _failed_unasked(process: Process) -> bool:
    told_to_end = fatal_signal(process.exit) == 15 or process.echo("monitor_aborts")
    return bool(process.exit and process.exit.exit_code and not told_to_end)


def _completion(attempt: Attempt) -> Event | None:
    recent = attempt.progress[-max(12, 2 * attempt.world_size) :]
    steps = [line for line in recent if line.step is not None and not line.activity]
    finished = next((line for line in reversed(recent) if _ends_the_run(line, steps)), None)
    clean_exit = next((exit for exit in attempt.exits if exit.exit_code == 0), None)
    said = attempt.notices.get("training_ended") or finished or attempt.closed_communicators
    return said or clean_exit or attempt.notices.get("run_succeeded") or _all_left(attempt)


def _all_left(attempt: Attempt) -> Event | None:
    records = [each.record for each in attempt.ranks.values() if each.record and each.record.kind == "left"]
    return records[0] if records and len(records) == attempt.world_size else None


def _ends_the_run(line: Progress, steps: list[Progress]) -> bool:
    """One step may follow it, from a slower rank, unless it speaks of an epoch."""
    return line.activity == "finished" and sum(precedes(line, step) for step in steps) < 1 + (line.epoch is None)


def _no_failure(how: How, outcome: Outcome, confidence: Confidence, event: Event | None = None) -> Ending:
    return Ending(how=how, cause=Cause.NO_FAILURE, action="none", outcome=outcome, confidence=confidence, event=event)


def _success(attempt: Attempt, done: Event | None) -> Ending:
    if done is None:
        return _no_failure(How.NO_END, "unknown", Confidence.LOW)
    sure = not isinstance(done, Progress) or has_trained(attempt) or len(attempt.progress) > 2
    return _no_failure(How.COMPLETED, "completed", Confidence.HIGH if sure else Confidence.LOW, done)


def _still_running(attempt: Attempt) -> Ending | None:
    moving = next((p.sample for p in attempt.processes if p.sample and p.sample.moved), None)
    return _no_failure(How.RUNNING, "unfinished", Confidence.MEDIUM, moving) if moving else None


def _gave_up(attempt: Attempt) -> Ending | None:
    line = next((line for line in attempt.progress if line.ends_file and line.activity == "gave_up"), None)
    return Ending(how=How.GAVE_UP, event=line) if line else None


def _cut_off(attempt: Attempt, done: Event | None) -> Ending | None:
    sample = next((process.sample for process in attempt.processes if process.sample), None)
    stop = attempt.notices.get("stall_suspected") or _frozen_step(attempt, done) or sample
    return Ending(how=How.CUT_OFF, event=stop, outcome="unfinished", kind="frozen") if stop else None


def _frozen_step(attempt: Attempt, done: Event | None) -> Progress | None:
    """A file's last line, if it shows a loop that had not finished."""
    last = (line for line in attempt.progress if line.ends_file and _is_unfinished(line))
    line = next((line for line in last if not done or precedes(done, line)), None)
    return None if line is None or _is_redrawn_at_the_end(line, done) else line


def _is_unfinished(line: Progress) -> bool:
    return (line.step or 0) < (line.total or 0) and (line.is_bar or not line.activity)


def _is_redrawn_at_the_end(line: Progress, done: Event | None) -> bool:
    """A trainer that stops early draws its bar once more."""
    return not line.activity and isinstance(done, Notice) and (line.origin.line or 0) - (done.origin.line or 0) <= 2
