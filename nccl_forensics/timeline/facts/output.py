"""What the ranks' ordinary output says that they were doing."""

from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from ...events import Activity, Event, Progress, Stack, precedes
from ..model import Attempt, Process
from ..sites import site_of
from .cohorts import Cohort
from .course import Course, Position, course_of, is_training_step, last_steps, open_inner_bar

_ONE_NODE = 8
_SAMPLE = 16
"""A cohort's ranks are alike, so a few of them tell as much as all."""
_STEPS_SURVIVED = 3
_RECENT_LINES = 12
_AT_ONCE_S = 5
_DETOURS: tuple[Activity, ...] = ("evaluation_failed", "skipped", "stopped_early", "caught")
_ANY_RANKS: tuple[Activity, ...] = (*_DETOURS, "finished", "exiting", "done")
"""Programs print these wherever they happen. Most other lines are the main process's."""
_LOOPS = (None, "evaluating", "working")
_ONCE_COMPLETE: dict[Activity | None, Activity | None] = {"evaluating": "scored", "saving": "saved"}


class Words(NamedTuple):
    activity: Activity
    event: Event
    speakers: list[Process]
    """Empty if the line has no rank."""


class Output:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt

    @cached_property
    def _numbered(self) -> dict[int, list[Progress]]:
        """Lines that give the number of a process or a GPU, where that is a rank."""
        attempt, lines = self._attempt, defaultdict(list)
        for line in attempt.progress:
            if line.process is not None and line.speaker.rank is None:
                lines[line.process].append(line)
        one_node = attempt.world_size <= _ONE_NODE and len({p.host for p in attempt.ranks.values()} - {None}) < 2
        most = attempt.world_size if attempt.world_size_known else _ONE_NODE
        return lines if one_node and max(lines, default=0) < most else {}

    @cached_property
    def unowned(self) -> list[Progress]:
        owned = {id(line) for process in self._attempt.ranks.values() for line in process.progress}
        owned.update(id(line) for lines in self._numbered.values() for line in lines)
        return [line for line in self._attempt.progress if id(line) not in owned]

    @cached_property
    def all_ranks_print(self) -> bool:
        """Whether the lines without a rank come from several."""
        lines = (line for line in self.unowned[-24:] if not line.is_bar and line.activity in (None, "scored"))
        positions = [
            (line.epoch, line.step, line.activity) for line in lines if (line.epoch, line.step) != (None, None)
        ]
        echoed = sum(position in positions[index + 1 : index + 3] for index, position in enumerate(positions))
        return 3 * echoed >= len(positions) > 0

    def own_lines(self, process: Process) -> list[Progress]:
        return process.progress or self._numbered.get(-1 if process.rank is None else process.rank, [])

    def _lines(self, cohort: Cohort) -> list[Progress]:
        """Rank 0 probably printed the lines that have no rank."""
        own = next(filter(None, map(self.own_lines, cohort.processes[:_SAMPLE])), [])
        if 0 not in cohort.ranks or self.all_ranks_print:
            return own
        mine = {*map(id, own), *map(id, self.unowned)}
        return [line for line in self._attempt.progress if id(line) in mine]

    def course(self, cohort: Cohort) -> Course | None:
        return course_of(self._lines(cohort))

    def last_steps(self, cohort: Cohort) -> Progress | None:
        return last_steps(self._lines(cohort))

    def odd_ones_out(self, processes: list[Process]) -> list[Process]:
        """Those whose last words or detour the others do not share, if they are no more than the others."""
        heard = [process for process in processes if process.caught or self.own_lines(process)]
        detoured = list(filter(self.detour, heard))
        spoke = [process for process in heard if self.parting_words(process)]
        return next((each for each in (detoured, spoke) if 0 < 2 * len(each) <= len(processes)), [])

    def parting_words(self, process: Process) -> Words | None:
        """Its own last words, or its summary of an epoch."""
        lines = self.own_lines(process)
        if words := _last_words(lines):
            return words._replace(speakers=[process])
        course = course_of(lines)
        is_summary = course is not None and course.position is Position.END and course.line.step is None
        return Words("done", course.line, [process]) if course and is_summary else None

    @cached_property
    def evaluation_under_way(self) -> Progress | None:
        """The job's last line, if it is from the midst of an evaluation."""
        lines = self._attempt.progress
        line = open_inner_bar(lines) or next((each for each in lines[-1:] if each.activity == "evaluating"), None)
        return line if line and 1 < (line.step or 0) < (line.total or 0) else None

    @cached_property
    def course_of_the_job(self) -> Course | None:
        return course_of(self._attempt.progress)

    def last_words(self, cohort: Cohort) -> Words | None:
        """What it last said, unless it then took another step."""
        lines = self._lines(cohort)
        if bar := open_inner_bar(lines):
            return Words("evaluating", bar, [])
        if (words := _last_words(lines)) is None:
            return None
        speakers = [p for p in cohort.processes[:_SAMPLE] if words.event in self.own_lines(p)[-3:]]
        return words._replace(speakers=speakers) if speakers or words.activity not in _ANY_RANKS else None

    @cached_property
    def unowned_words(self) -> Words | None:
        """The last words of some rank. Where all print, slower ranks' last steps may follow them."""
        recent = self.unowned[-self._attempt.world_size * 2 :] if self.all_ranks_print else []
        ends = (_last_words(recent[: index + 1]) for index in reversed(range(len(recent))))
        return next(filter(None, ends), None) or _last_words(self.unowned)

    def detour(self, process: Process) -> Words | None:
        """Its own word, or its own traceback, that shows that it left the common path."""
        words = self._detour(process.caught, self.own_lines(process), [process])
        return None if words and self._reports_a_timeout(words) else words

    def _reports_a_timeout(self, words: Words) -> bool:
        """The handler that logged one rank's error logs the others' timeouts too, one timeout later."""
        clock = words.event.origin.clock
        if words.activity != "evaluation_failed" or clock is None or not self._attempt.uses_gloo:
            return False
        failures = (line for line in self._attempt.progress[-_RECENT_LINES:] if line.activity == words.activity)
        return any(clock - (line.origin.clock or clock) > _AT_ONCE_S for line in failures)

    @cached_property
    def unowned_detour(self) -> Words | None:
        caught = [stack for process in self._attempt.unnamed for stack in process.caught]
        return self._detour(caught, self.unowned, [])

    def _detour(self, caught: list[Stack], lines: list[Progress], speakers: list[Process]) -> Words | None:
        for stack in [each for each in caught if each.frames][-1:]:
            if (activity := _activity_of(stack)) and not self._went_on(stack, self._attempt.progress):
                return Words(activity, stack, speakers)
        line = next((line for line in reversed(lines) if line.activity in _DETOURS), None)
        # A rank that skips one backward pass pairs with the others' next, and the job hangs where the loop ends.
        if line is None or (line.activity != "skipped" and self._went_on(line, lines)):
            return None
        if _is_harmless(line, lines):
            return None
        return Words(line.activity or "skipped", line, speakers)

    @staticmethod
    def _went_on(event: Event, lines: list[Progress]) -> bool:
        later = {(line.epoch, line.step) for line in lines[-300:] if is_training_step(line) and precedes(event, line)}
        return len(later) > _STEPS_SURVIVED

    def total(self, cohort: Cohort) -> Progress | None:
        """The line in which one of these ranks gives the length of its own loop."""
        return next(filter(None, map(self._total, cohort.processes[:_SAMPLE])), None)

    def _total(self, process: Process) -> Progress | None:
        return next(
            (line for line in reversed(self.own_lines(process)) if line.total and line.activity in _LOOPS), None
        )

    def with_total(self, cohort: Cohort, total: int | None) -> list[Process]:
        return [each for each in cohort.processes if any(line.total == total for line in self.own_lines(each))]

    @cached_property
    def has_taken_a_step(self) -> bool:
        """A bar that is full may be that of any start-up work."""
        return any(is_training_step(line) and line.step not in (0, line.total) for line in self._attempt.progress)

    @cached_property
    def has_passed_an_epoch(self) -> bool:
        """Epochs count from 0 or from 1, and a line without a step may come before or after its epoch."""
        lines = [line for line in self._attempt.progress if line.epoch is not None]
        epochs = {line.epoch or 0 for line in lines}
        return max(epochs, default=0) > 1 or len(epochs) > 1

    @cached_property
    def totals_differ(self) -> Progress | None:
        """The shorter of two loops of one epoch, by each rank's last total, or by lines without a rank."""
        recent = self.unowned[-max(24, 4 * self._attempt.world_size) :]
        own = filter(None, (self._total(process) for process in self._attempt.ranks.values()))
        return _shortest([*own]) or _shortest([line for line in recent if line.total and line.activity in _LOOPS])


def _shortest(lines: list[Progress]) -> Progress | None:
    alike = [line for line in lines if _one_loop(line, lines[-1])]
    return min(alike, key=lambda line: line.total or 0) if len({line.total for line in alike}) > 1 else None


def _one_loop(line: Progress, other: Progress) -> bool:
    """Loops of very different lengths are training's and evaluation's."""
    short, long = sorted((line.total or 0, other.total or 0))
    return (line.epoch, line.is_bar, line.activity) == (other.epoch, other.is_bar, other.activity) and 2 * short > long


def _activity_of(stack: Stack) -> Activity | None:
    phases = (site := site_of(stack.frames)).phases
    if phases & {"evaluation", "held_out_data"}:
        return "evaluation_failed"
    if phases & {"forward", "backward", "step", "loading"}:
        return "skipped"
    return "caught" if site.user_frames and not phases & {"saving", "teardown", "starting"} else None


def _is_harmless(line: Progress, lines: list[Progress]) -> bool:
    if line.activity == "caught":  # the job has trained on after the like of it
        first = next(each for each in lines if each.activity == "caught")
        return any(is_training_step(each) and precedes(first, each) and precedes(each, line) for each in lines)
    # A rank that stops alone meets the others in a collective, or leaves. It does not begin other work.
    later = (each.activity for each in lines[-8:] if precedes(line, each))
    return line.activity == "stopped_early" and any(activity in ("preparing", "working") for activity in later)


def _last_words(lines: list[Progress]) -> Words | None:
    for index in reversed(range(len(lines))):
        line = lines[index]
        if line.activity:
            complete = line.total and line.step == line.total
            activity = _ONCE_COMPLETE.get(line.activity) if complete and line.is_bar else line.activity
            return Words(activity, line, []) if activity else None
        if not _is_redrawn(line, lines[max(0, index - 64) : index]):
            break
    return None


def _is_redrawn(line: Progress, before: list[Progress]) -> bool:
    return line.is_bar and any(
        (each.epoch, each.step, each.total) == (line.epoch, line.step, line.total) for each in before
    )
