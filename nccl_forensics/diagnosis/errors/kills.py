"""A kill from outside, and whether the job was well until it came."""

from ...events import Event, Exit, Stopped, precedes
from ...timeline import Attempt, Call, Process, fatal_signal, signal_number
from ...timeline.facts import AFTER_THE_LOOP, IN_A_STEP, quiet_before
from ..findings import Action, Cause, Claim, Confidence
from ..hangs import Hang, Pattern
from .endings import Ending, How

_STEP_SECONDS = 60
"""A wait that began no longer than this before a signal may be part of a healthy step."""
_ONE_NODE = 8
_TELLING = 0.9
_CLAIMS = {How.KILLED_TOO_LATE: Claim.ALTERNATIVE, How.KILLED_WITH_LAGGARD: Claim.HINT}


def outside_kill(attempt: Attempt, hang: Hang | None, after_an_error: bool) -> Ending | None:
    kills = [kill for kill in attempt.kills if kill.kind != "cancelled_after_failure"]
    event, signal = _announced_signal(attempt) if kills else _unannounced_signal(attempt)
    if event is None:
        return None
    quiet = quiet_before(attempt, event)
    if quiet and quiet.is_a_hang:
        return Ending(how=How.HUNG_THEN_KILLED, event=event, signal=signal, quiet=quiet)
    kill = Ending(how=How.KILLED_AT_WORK, cause=Cause.EXTERNAL_KILL, event=event, signal=signal, quiet=quiet, hang=hang)
    kill.kind, kill.action = _reason(event, signal)
    too_late = after_an_error or _failed_first(attempt, event) or _was_stalled(hang, [*kills, event][0])
    kill.how = How.KILLED_TOO_LATE if too_late else _how(kill)
    _weigh(attempt, kill)
    return kill


def _announced_signal(attempt: Attempt) -> tuple[Event | None, int | None]:
    order = {"time_limit": 0, "preempted": 0, "cancelled_after_failure": 2}
    kill = min(attempt.kills, key=lambda kill: order.get(kill.kind, 1))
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


def _reason(kill: Event, signal: int | None) -> tuple[str | None, Action]:
    kind = "hangup" if signal == 1 else getattr(kill, "kind", None)
    return kind, "none" if signal == 2 else "fix_setup" if kind == "time_limit" else "retry"


def _how(kill: Ending) -> How:
    if kill.hang and kill.hang.standoff.has_timed_out:
        return How.KILLED_IN_PART
    if kill.hang and _laggard(kill.hang):
        return How.KILLED_WITH_LAGGARD
    return How.KILLED_AT_WORK if kill.quiet else How.KILLED_UNDATED


def _weigh(attempt: Attempt, kill: Ending) -> None:
    kill.claim, kill.all_ranks = _CLAIMS.get(kill.how, Claim.KILL), True
    kill.confidence = Confidence.HIGH if _is_beyond_doubt(attempt, kill) else Confidence.MEDIUM
    if kill.hang and kill.how is How.KILLED_WITH_LAGGARD:
        kill.suspects, kill.kind, kill.confidence = _laggard(kill.hang), "maybe_stalled", Confidence.LOW
    elif kill.hang and kill.how is How.KILLED_IN_PART:
        kill.suspects = kill.hang.standoff.few_absent
        kill.all_ranks = not kill.suspects
    elif kill.how is How.KILLED_UNDATED and kill.kind not in ("time_limit", "preempted", "hangup"):
        kill.kind = "undated"


def _is_beyond_doubt(attempt: Attempt, kill: Ending) -> bool:
    """Jobs are preempted whatever their health. Any other kill comes to a hung job sooner or later."""
    if kill.hang or not (kill.how is How.KILLED_AT_WORK or kill.kind == "preempted"):
        return False
    # A launcher is also sent SIGTERM when another node's has failed.
    return kill.kind != "shell_terminated" and not (kill.signal == 15 and attempt.world_size > _ONE_NODE)


def _laggard(hang: Hang) -> list[Process]:
    absent = hang.standoff.few_absent
    return absent if len(absent) == 1 and absent[0].sample and len(hang.standoff.waiters) > 1 else []


def _failed_first(attempt: Attempt, kill: Event) -> bool:
    return any(exit.exit_code and fatal_signal(exit) != 15 and precedes(exit, kill) for exit in attempt.exits)


def _was_stalled(hang: Hang | None, kill: Event) -> bool:
    """Ranks are always somewhere when a kill arrives. It takes a timeout, or calls that cannot pair, to show a hang."""
    if hang is None:
        return False
    if any(process.record and process.record.kind == "waiting" for process in hang.standoff.waiters):
        return True
    if hang.standoff.pattern is Pattern.APART and _cannot_pair(hang):
        return True
    if getattr(kill, "exception", None) == "KeyboardInterrupt" and hang.share > _TELLING and hang.odd.call:
        return True  # people interrupt a job that hangs, and a job that is well is seldom at so telling a place
    waits = [process.wait for process in hang.standoff.waiters if process.waits]
    # Nobody takes stack dumps of a job that seems well.
    if not waits or any(process.sample and not process.sample.exception for process in hang.odd.processes):
        return bool(hang.culprits)
    return any(_began_before(wait, kill) for wait in waits)


def _cannot_pair(hang: Hang) -> bool:
    one, other = hang.standoff.sides[:2]
    assert one.call and other.call
    if one.call.seq_num is not None or one.call.is_barrier != other.call.is_barrier:
        return True
    return any(a.is_at(IN_A_STEP) and b.is_at(AFTER_THE_LOOP) for a, b in ((one, other), (other, one)))


def _began_before(wait: Call, kill: Event) -> bool:
    """A rank that a signal does not end waits for those that it did, and times out a whole period later."""
    if not wait.timeout_ms:
        return precedes(wait.event, kill)
    if wait.began is not None and kill.origin.clock is not None:
        return wait.began < kill.origin.clock - min(_STEP_SECONDS, wait.timeout_ms / 2000)
    return not precedes(kill, wait.event)
