"""What each tool answers. Nothing here knows of the protocol."""

import os
import re
import shlex
from typing import Any

from ..diagnosis import Diagnosis
from ..hazards import load_program
from ..pipeline import diagnose_inputs
from ..reading import Input, Skipped
from ..reports import as_json, hazard_list
from ..timeline import Layout
from .excerpts import around, as_excerpts
from .folders import Folders
from .speakers import last_lines

_SOURCE_FOUND = re.compile(r"the training code is here.*?--source (.+)", re.DOTALL)


class Tools:
    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self._last: tuple[object, Diagnosis] | None = None
        """An agent asks for one rank after another, and the logs may be gigabytes."""

    def analyze(self, paths: list[str], source: list[str], layout: Layout, attempt: int | None) -> dict[str, Any]:
        inputs, skipped = self._folders.logs(paths)
        sources, left_out = self._folders.sources(source)
        diagnosis = self._diagnose(inputs, skipped + left_out, layout, attempt, sources)
        report = as_json.as_dict(diagnosis)
        # A long list loses its end, so the newest run and the chief advice come first.
        attempts = [
            {"attempt": number, "outcome": each.outcome, "cause": each.cause, "summary": each.summary}
            for number, each in enumerate(diagnosis.attempts)
        ]
        return report | {
            "attempts": attempts[::-1],
            "jobs": report["jobs"][::-1],
            "advice": report["advice"][::-1],
            "notes": [note for note in report["notes"] if not self._points_outside(note)],
        }

    def _points_outside(self, note: str) -> bool:
        """A log can name any path as its script's, and a note would tell whether that exists."""
        found = _SOURCE_FOUND.match(note)
        try:
            return found is not None and not self._folders.holds(shlex.split(found[1])[0])
        except ValueError:
            return True

    def _diagnose(
        self, inputs: list[Input], skipped: list[Skipped], layout: Layout, attempt: int | None, sources: list[str]
    ) -> Diagnosis:
        self._last = None  # so that two large jobs are never held at once
        question = _question(inputs, layout, attempt)
        # In this process alone, because forking one that has threads can deadlock.
        diagnosis = diagnose_inputs(inputs, skipped, layout, attempt, sources=sources)
        self._last = question, diagnosis
        return diagnosis

    def check(self, paths: list[str], possible: bool) -> dict[str, Any]:
        sources, left_out = self._folders.sources(paths)
        program = load_program(sources, [])
        hazards = sorted(program.listed(possible), key=lambda hazard: not hazard.sure)
        return hazard_list.as_dict(hazards, program) | {"skipped": [each._asdict() for each in left_out]}

    def lines_around(self, file: str, line: int, count: int) -> dict[str, Any]:
        notes: list[str] = []
        lines = around(self._folders.holder_of(file), file, line, count, notes)
        return {"excerpts": as_excerpts(lines), "notes": notes}

    def lines_of_rank(
        self, paths: list[str], rank: int, count: int, layout: Layout, attempt: int | None
    ) -> dict[str, Any]:
        inputs, skipped = self._folders.logs(paths)
        diagnosis = self._remembered(_question(inputs, layout, attempt)) or self._diagnose(
            inputs, skipped, layout, attempt, []
        )
        notes: list[str] = []
        lines = last_lines(inputs, diagnosis, layout, rank, count, notes)
        return {"rank": rank, "attempt": diagnosis.attempt.number, "excerpts": as_excerpts(lines), "notes": notes}

    def _remembered(self, question: object) -> Diagnosis | None:
        return self._last[1] if self._last and self._last[0] == question else None


def _question(inputs: list[Input], layout: Layout, attempt: int | None) -> object:
    """Equal as long as the timeline would be: a job that still runs changes its files."""
    return [(item.name, item.size, os.stat(item.name).st_mtime_ns) for item in inputs], layout, attempt
