"""Silence before a kill, against the job's own pace."""

import itertools
import statistics
from typing import NamedTuple

from ...events import Event, Progress
from ..model import Attempt

_LEAST_SECONDS = 60
_PACES = 10
_WITHOUT_A_PACE = 3600
_ZONE_STEP = 1800
_DAY = 24 * 3600
_ZONES = 14 * 3600


class Quiet(NamedTuple):
    """How long before a kill the job last showed progress."""

    last: Event
    seconds: int
    patience: float
    """The longest silence that is usual for this job."""

    @property
    def is_a_hang(self) -> bool:
        return self.seconds > self.patience

    @property
    def may_be_a_zone(self) -> bool:
        """A scheduler and a program may print the time in different zones."""
        beyond = (self.seconds + _LEAST_SECONDS) % _ZONE_STEP - _LEAST_SECONDS
        return _ZONE_STEP <= self.seconds + _LEAST_SECONDS <= _ZONES and abs(beyond) < min(
            self.patience, _LEAST_SECONDS
        )


def quiet_before(attempt: Attempt, kill: Event) -> Quiet | None:
    """None if no clock dates the job's output beyond doubt."""
    if kill.origin.clock is None:
        return None
    quiet = _by_clocks(attempt, kill.origin.clock) or _by_the_trainers_bar(attempt, kill.origin.clock)
    return None if quiet and quiet.may_be_a_zone else quiet


def _by_clocks(attempt: Attempt, killed: int) -> Quiet | None:
    timed = [(clock, line) for line in attempt.progress if (clock := _clock(line, killed)) is not None]
    if not timed or _undated_steps_follow(timed[-1][1], attempt.progress):
        return None
    clock, last = max(timed, key=lambda each: each[0])
    return Quiet(last, killed - clock, _patience(timed))


def _clock(line: Progress, killed: int) -> int | None:
    """A time of day is taken to be the one nearest to the kill."""
    if line.origin.clock is not None or line.time_of_day_s is None:
        return line.origin.clock
    return killed - (killed - line.time_of_day_s + _DAY // 2) % _DAY + _DAY // 2


def _undated_steps_follow(last: Progress, lines: list[Progress]) -> bool:
    later = (line for line in lines if line.origin.file == last.origin.file)
    return any(line.step and (line.origin.line or 0) > (last.origin.line or 0) for line in later)


def _patience(timed: list[tuple[int, Progress]]) -> float:
    """Evaluation and saving take longer than a step, so the longest pause so far counts as well as the usual one."""
    clocks = sorted({clock for clock, line in timed if line.step or line.epoch is not None})
    pauses = [later - earlier for earlier, later in itertools.pairwise(clocks)]
    if len(pauses) < 2:
        return _WITHOUT_A_PACE if len(timed) < 3 or max(pauses, default=0) > _LEAST_SECONDS else _LEAST_SECONDS
    return max(_LEAST_SECONDS, _PACES * statistics.median(pauses), 2 * max(pauses))


def _by_the_trainers_bar(attempt: Attempt, killed: int) -> Quiet | None:
    """The Trainer draws one bar for the whole run, so its elapsed time dates the last step."""
    started, bars = attempt.notices.get("trainer_started"), [line for line in attempt.progress if line.is_bar]
    if not bars or started is None or started.origin.clock is None:
        return None
    bar = max(bars, key=lambda line: line.elapsed_s or 0)
    elapsed = bar.elapsed_s or 0
    patience = max(2 * _LEAST_SECONDS, _PACES * elapsed / (bar.step or 1), elapsed / 5)
    return Quiet(bar, killed - started.origin.clock - elapsed, patience)
