"""Where the ranks stood in the user's source."""

import functools

from ....events import Frame
from ....hazards import Analysis, Hazard, Match, Program, Reach, SourceFile, always_runs, match, match_in
from ....timeline import Attempt, Call, site_of


class SourceSites:
    def __init__(self, attempt: Attempt, program: Program) -> None:
        self.program = program
        self.frames = _user_frames(attempt)
        self.pastes = [file for file in program.files if file.pasted]
        self.match = functools.cache(lambda frame: match(frame, program.files))
        self.matches = functools.cache(self._matches)

    def _matches(self, frame: Frame) -> list[Match]:
        return [*filter(None, [self.match(frame), *(match_in(paste, frame) for paste in self.pastes)])]

    @functools.cached_property
    def _found(self) -> list[Match]:
        return [*filter(None, map(self.match, self.frames))]

    @functools.cached_property
    def analysis(self) -> Analysis:
        return self.program.analysis_of(tuple(dict.fromkeys(each.file for each in self._found)))

    @functools.cached_property
    def hazards(self) -> list[tuple[SourceFile, Hazard]]:
        """Of the program that ran, as far as the stacks tell. The surest come first."""
        ran = (each for each in self.analysis.hazards if each[0].pasted or self._ran(each[1]))
        return sorted(ran, key=lambda each: not each[1].sure)

    def _ran(self, hazard: Hazard) -> bool:
        file, function = hazard.began_in
        if not self._found:
            return not self.frames
        return function is None or any(
            each.file.name == file and function in (each.function, "<module>") for each in self._found
        )

    def reach_of(self, call: Call | None, file: SourceFile, hazard: Hazard) -> Reach | None:
        """The hazard's collective that this call's stack passes through."""
        if call is None:
            return None
        passed = [reach for reach in hazard.reaches if self.passes(call, reach.chain[0].file, reach.span, file)]
        return max(passed, key=lambda reach: could_be(call, reach), default=None)

    def passes(self, call: Call | None, name: str, lines: range, reading: SourceFile | None = None) -> bool:
        """Of a paste's two readings, which have one name, only `reading` counts."""
        found = (each for frame in (call.site.user_frames if call else ()) for each in self.matches(frame))
        return any(
            each.line in lines and each.file.name == name and (each.file is reading or not each.file.pasted)
            for each in found
        )

    def is_on_a_stack(self, file: SourceFile, hazard: Hazard) -> bool:
        found = (each for frame in self.frames for each in self.matches(frame))
        return any(each.file is file and each.function == hazard.place.function for each in found)

    def is_in_an_even_loop(self, call: Call | None) -> bool:
        return any(self.passes(call, loop.file, loop.lines) for loop in self.analysis.even_loops)

    def rules_out_a_guard(self, call: Call) -> bool:
        """Whether every rank that gets so far makes this call. It takes whole stacks, in unchanged files."""
        found = [self.match(frame) for frame in call.site.user_frames or self.frames]
        if not found or not all(each and not each.changed for each in found) or self._has_a_guarded_barrier:
            return False
        return not call.site.user_frames or all(map(always_runs, filter(None, found)))

    @functools.cached_property
    def _has_a_guarded_barrier(self) -> bool:
        return any(
            reach.op in ("BARRIER", None) for _, each in self.hazards if each.selection for reach in each.reaches
        )


def _user_frames(attempt: Attempt) -> list[Frame]:
    stacks = {process.wait.frames for process in attempt.processes if process.waits}
    stacks |= {stack.frames for p in attempt.processes for stack in (p.error, p.sample, *p.caught) if stack}
    return sorted({frame for stack in stacks for frame in site_of(stack).user_frames})


def could_be(call: Call, reach: Reach) -> bool:
    """Whether the log's call may be this collective of the source."""
    if reach.role == "switch":  # the trainer then makes calls of any kind
        return True
    if reach.op == "BARRIER":
        return call.is_barrier or (call.site.op is None and call.op in (None, "ALLREDUCE") and call.numel in (None, 1))
    if call.is_barrier:
        return reach.op is None
    return call.op is None or reach.op is None or reach.op in call.op
