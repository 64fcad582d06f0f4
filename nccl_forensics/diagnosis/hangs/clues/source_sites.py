"""Where the ranks stood in the user's source."""

import functools

from ....events import Frame
from ....hazards import Hazard, Match, Program, Reach, SourceFile
from ....timeline import Attempt, Call, site_of


class SourceSites:
    def __init__(self, attempt: Attempt, program: Program) -> None:
        self.program = program
        self.frames = _user_frames(attempt)
        self.pastes = [file for file in program.files if file.pasted]
        self.matches = functools.cache(self._matches)

    def _matches(self, frame: Frame) -> list[Match]:
        found = [self.program.match(frame), *(self.program.match_in(paste, frame) for paste in self.pastes)]
        return [match for match in found if match]

    def reach_of(self, call: Call | None, file: SourceFile, hazard: Hazard) -> Reach | None:
        """The hazard's collective that this call's stack passes through."""
        if call is None:
            return None
        lines = self._lines_in(file, call)
        passed = [reach for reach in hazard.reaches if any(line in reach.span for line in lines)]
        return max(passed, key=lambda reach: could_be(call, reach), default=None)

    def _lines_in(self, file: SourceFile, call: Call) -> set[int | None]:
        return {match.line for frame in call.site.user_frames for match in self.matches(frame) if match.file is file}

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

    def rules_out_a_guard(self, call: Call) -> bool:
        """Whether every rank that gets so far makes this call. It takes whole stacks, in unchanged files."""
        matches = [self.program.match(frame) for frame in call.site.user_frames or self.frames]
        if not matches or not all(match and not match.changed for match in matches) or self._has_a_guarded_barrier:
            return False
        return not call.site.user_frames or all(map(self.program.always_runs, filter(None, matches)))

    @functools.cached_property
    def _has_a_guarded_barrier(self) -> bool:
        ran = (each for file, each in self.program.hazards if each.selection and self.ran(file, each) is not False)
        return any(reach.op in ("BARRIER", None) for hazard in ran for reach in hazard.reaches)


def _user_frames(attempt: Attempt) -> list[Frame]:
    stacks = {process.wait.frames for process in attempt.processes if process.waits}
    stacks |= {stack.frames for p in attempt.processes for stack in (p.error, p.sample, *p.caught) if stack}
    return sorted({frame for stack in stacks for frame in site_of(stack).user_frames})


def could_be(call: Call, reach: Reach) -> bool:
    """Whether the log's call may be this collective of the source."""
    if reach.op == "BARRIER":
        return call.is_barrier or (call.site.op is None and call.op in (None, "ALLREDUCE") and call.numel in (None, 1))
    if call.is_barrier:
        return reach.op is None
    return call.op is None or reach.op is None or reach.op in call.op
