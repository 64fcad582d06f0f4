"""Where the ranks stood in the user's source, and how a hazard there is shown."""

import functools
import os

from ..events import Frame
from ..events.text import shareable
from ..hazards import SWALLOWED, Hazard, Match, Program, Reach, SourceFile
from ..timeline import Attempt, Call, Process, site_of
from .findings import Evidence, Finding, GuiltyCode, Location

_MAX_SHOWN = 7
_QUOTE_CHARACTERS = 200


class SourceSites:
    def __init__(self, attempt: Attempt, program: Program) -> None:
        self.program = program
        self.waiters = [process for process in attempt.processes if process.waits]
        stacks = {process.wait.frames for process in self.waiters}
        stacks |= {stack.frames for p in attempt.processes for stack in (p.error, p.sample, *p.caught) if stack}
        self.frames = sorted({frame for stack in stacks for frame in site_of(stack).user_frames})
        self._pastes = [file for file in program.files if file.pasted]
        self.matches = functools.cache(self._matches)

    def _matches(self, frame: Frame) -> list[Match]:
        found = [self.program.match(frame), *(self.program.match_in(paste, frame) for paste in self._pastes)]
        return [match for match in found if match]

    def reach_of(self, call: Call | None, file: SourceFile, hazard: Hazard) -> Reach | None:
        """The hazard's collective that this call's stack passes through."""
        frames = call.site.user_frames if call else ()
        lines = {match.line for frame in frames for match in self.matches(frame) if match.file is file}
        passed = [reach for reach in hazard.reaches if any(line in reach.span for line in lines if line)]
        return next((reach for reach in passed if call and could_be(call, reach)), passed[0] if passed else None)

    def inside(self, file: SourceFile, hazard: Hazard) -> list[Process]:
        by_stack = {process.wait.frames: process.wait for process in self.waiters}
        passing = {frames for frames, call in by_stack.items() if self.reach_of(call, file, hazard)}
        return [process for process in self.waiters if process.wait.frames in passing]

    @functools.cached_property
    def _running(self) -> set[tuple[str, str]]:
        return self.program.functions_run_by(match for frame in self.frames for match in self.matches(frame))

    def ran(self, file: SourceFile, hazard: Hazard) -> bool | None:
        """Whether the hazard belongs to the program in the log. None if no stack can tell."""
        if file.pasted:
            return True  # the user chose it
        return (file.name, hazard.place.function) in self._running if self.frames else None

    def is_on_a_stack(self, file: SourceFile, hazard: Hazard) -> bool:
        matches = (match for frame in self.frames for match in self.matches(frame))
        return any(match.file is file and match.function == hazard.place.function for match in matches)

    def is_unguarded(self, call: Call) -> bool:
        """Whether every rank that gets so far makes this call. It takes the whole stack, in unchanged files."""
        matches = [self.program.match(frame) for frame in call.site.user_frames]
        return bool(matches) and all(each and not each.changed and self.program.always_runs(each) for each in matches)

    def relocate(self, finding: Finding) -> None:
        """From the cluster's path to the user's."""
        at = finding.location
        frame = next((frame for frame in self.frames if at and (frame.file, frame.line) == (at.file, at.line)), None)
        if frame and (match := self.program.match(frame)) and match.line:
            finding.location = Location(match.file.name, match.line)

    def notes(self) -> list[str]:
        matches = [match for frame in self.frames if (match := self.program.match(frame))]
        changed = sorted({match.file.name for match in matches if match.changed})
        notes = [f"{name} has changed since the run, so its lines may not be those that ran" for name in changed[:3]]
        if self.frames and not matches and len(self._pastes) < len(self.program.files):
            name = os.path.basename(self.frames[-1].file)
            notes.append(f"the source holds none of the files in the log's stacks, such as {name}")
        unread = self.program.unread
        notes += [f"{each.file}:{each.line} could not be read as Python: {each.reason}" for each in unread[:3]]
        return notes

    def show(self, finding: Finding, file: SourceFile, hazard: Hazard, reach: Reach | None = None) -> None:
        reach = reach or hazard.reaches[0] if hazard.reaches else None
        line = hazard.place.line
        note = hazard.message
        if reach and hazard.selection and reach is not hazard.reaches[0]:
            line = reach.chain[0].line
            note = f"{hazard.selection.in_words()} reaches {reach.in_words()}, which needs every rank"
        elif reach and hazard.code == SWALLOWED:
            line = reach.chain[0].line
            note = f"a rank that raises here skips {reach.in_words()}, and the handler carries on"
        first, last = sorted((hazard.guard_line, line))
        numbers = [number for number in range(first, last + 1) if file.lines.get(number, "").strip()]
        if len(numbers) > _MAX_SHOWN:
            numbers = [*numbers[:2], *numbers[-2:]]
        lines = [(number, _shown(file.lines[number])) for number in numbers]
        corrected = hazard.corrected if line == hazard.place.line or not hazard.selection else None
        corrected = corrected and "\n".join(map(_shown, corrected.split("\n")))
        finding.code = GuiltyCode(shareable(file.name), lines, line, hazard.guard_line, shareable(note), corrected)
        finding.location = Location(file.name, line)
        finding.evidence.append(Evidence(file.name, line, _shown(file.lines[line]).strip(), shareable(note)))


def could_be(call: Call, reach: Reach) -> bool:
    """Whether the log's call may be this collective of the source."""
    if reach.op == "BARRIER":
        return call.is_barrier or (call.site.op is None and call.op in (None, "ALLREDUCE") and call.numel in (None, 1))
    if call.is_barrier:
        return reach.op is None
    return call.op is None or reach.op is None or reach.op in call.op


def _shown(line: str) -> str:
    return shareable(line.expandtabs(4)).rstrip()[:_QUOTE_CHARACTERS]
