"""The account of a kill, of a log that stops, or of success."""

from ...events import Event, Progress, Stack
from ...timeline import Attempt, signal_name, site_of
from ..errors import Ending, How
from .evidence import Account, Evidence, cite, locate
from .hangs import cite_sides
from .phrases import duration, who

_PLAIN = {
    How.ONLY_EFFECTS: ("the job failed, and these lines are only what followed", "an effect, not a cause"),
    How.GAVE_UP: ("the program gave up, for a reason of its own", "the program's last words"),
    How.RUNNING: ("the job is running, and not hung", "its stack changed between samples"),
    How.NO_END: ("the log shows no sign of a failure, but not the end of the run either", ""),
    How.COMPLETED: ("the job ran to its end", "the end of the run"),
    How.UNREAD: (
        "a collective seems to have failed, but its message is torn, cut or escaped, and could not be read",
        "this line could not be read",
    ),
    How.UNRECOGNISED: ("nothing in this input looks like the output of a PyTorch job", ""),
    How.SEVERAL_JOBS: ("these files are of different jobs, and nothing shows which is the newest", ""),
}
"""The summary, and the note on the event."""
_REASONS = {
    "time_limit": "reached the scheduler's time limit",
    "preempted": "was preempted",
    "cancelled": "was cancelled",
}
_AFTER_THE_KILL = {
    How.KILLED_AT_WORK: ", and was making progress until then",
    How.KILLED_UNDATED: "; the log does not show whether it had hung",
    How.KILLED_TOO_LATE: ", after it had failed or stalled",
}


def tell(attempt: Attempt, ending: Ending) -> Account:
    if ending.how in _PLAIN:
        summary, note = _PLAIN[ending.how]
        return Account(summary, [cite(ending.event, note)] if ending.event else [])
    if attempt.twins:
        return _mixture(*attempt.twins)
    assert ending.event
    if ending.how is How.UNEXPLAINED_EXIT:
        summary = f"{who(ending.suspects)} ended with an error that is not in these logs"
        return Account(summary, [cite(ending.event, "the launcher's account")])
    if ending.how is How.CUT_OFF:
        stops = f"the log stops in mid-run, {_where(ending.event)}, with no error"
        return Account(f"{stops}; the job hung, was killed, or is still running", evidence_of_the_end(ending))
    return _kill(ending)


def evidence_of_the_end(ending: Ending) -> list[Evidence]:
    if ending.event is None:
        return []
    if ending.how is How.CUT_OFF:
        return [cite(ending.event, "the last sign of the job")]
    told = cite(ending.event, "the job was told to end")
    if ending.quiet is None:
        return [told]
    return [
        cite(ending.quiet.last, f"the last progress, {duration(max(0, ending.quiet.seconds))} before the end"),
        told,
    ]


def _mixture(rank: int, one: Event, other: Event) -> Account:
    summary = f"these logs mix two jobs or runs, because two processes print as rank {rank}, so no rank can be judged"
    return Account(summary, [cite(one, f"one process is rank {rank}"), cite(other, "and so is another")])


def _where(stop: Event) -> str:
    if isinstance(stop, Progress):
        return f"at step {stop.step:,} of {stop.total:,}"
    return "with no rank in a collective" if isinstance(stop, Stack) else "after a warning that some ranks lag"


def _kill(ending: Ending) -> Account:
    what, evidence = _what_ended_it(ending), evidence_of_the_end(ending)
    if ending.how is How.HUNG_THEN_KILLED and ending.quiet:
        return Account(
            f"the job hung: it printed no progress for {duration(ending.quiet.seconds)} before it {what}", evidence
        )
    if ending.how in _AFTER_THE_KILL or not ending.hang:
        return Account(f"the job {what}{_AFTER_THE_KILL[ending.how]}", evidence)
    waiters, evidence = ending.hang.standoff.waiters, [*evidence, *cite_sides(ending.hang.standoff)]
    if ending.how is How.KILLED_IN_PART:
        return Account(f"the job {what}; {who(waiters)} lived on, and timed out afterwards", evidence)
    sample = ending.suspects[0].sample
    assert sample
    waited = f"{who(waiters)} waited for {who(ending.suspects)}"
    return Account(
        f"the job {what} while {waited}; the log cannot tell whether it had stalled",
        [*evidence, cite(sample, f"{who(ending.suspects)} was outside any collective")],
        locate(site_of(sample.frames).user_frames),
    )


def _what_ended_it(ending: Ending) -> str:
    if ending.signal == 2:
        return "was interrupted with Ctrl-C"
    kind = getattr(ending.event, "kind", "")
    return _REASONS.get(kind, f"was ended from outside by {signal_name(ending.signal or 15)}")
