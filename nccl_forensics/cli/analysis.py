"""The `analyze` command."""

import enum
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from ..diagnosis import Diagnosis
from ..pipeline import diagnose_inputs
from ..reading import Input, InputError
from ..reports import as_json, markdown, terminal
from ..timeline import Layout
from ..workers import Workers
from . import console

NOTHING_RECOGNISED = 3


class ReportFormat(str, enum.Enum):
    text = "text"
    json = "json"
    markdown = "markdown"
    html = "html"


def report(
    paths: list[str],
    format: ReportFormat = ReportFormat.text,
    output: Path | None = None,
    source: Sequence[str] = (),
    world_size: int | None = None,
    ranks_per_node: int | None = None,
    attempt: int | None = None,
    jobs: int | None = None,
    dask: str | None = None,
) -> int:
    """Returns the exit status."""
    layout, workers = Layout(world_size, ranks_per_node), Workers(jobs, dask)
    inputs, skipped = console.gather_inputs(paths, read_twice=format is ReportFormat.html)
    if output:
        inputs = _without_output(inputs, output, paths)
    with console.reading_bar(inputs) as advance:
        diagnosis = diagnose_inputs(inputs, skipped, layout, attempt, workers, lambda item: advance(item.size), source)
    if output:
        output.write_text(_render(diagnosis, format, inputs), encoding="utf-8", errors="replace")
    elif format is ReportFormat.text:
        console.show(terminal.lines(diagnosis, console.width()))
    else:
        sys.stdout.write(_render(diagnosis, format, inputs))
    # Freeing a large job's events takes seconds. A cycle leaves them to the collector, which `main` turns off.
    unfreed: list[object] = [diagnosis]
    unfreed.append(unfreed)
    return 0 if diagnosis.recognised else NOTHING_RECOGNISED


def _without_output(inputs: list[Input], output: Path, paths: list[str]) -> list[Input]:
    """An earlier report in the log folder is no evidence, and a log must never be overwritten."""
    if not output.parent.is_dir():
        raise InputError(f"{output.parent}: no such folder for --output")
    target = os.path.realpath(output)
    others = [item for item in inputs if os.path.realpath(item.name) != target]
    if len(others) < len(inputs):
        content = output.read_bytes() if output.stat().st_size < 2**24 else b"a large log"
        earlier_report = not content or b"nccl-forensics explain" in content or b'"schema_version"' in content[:40]
        if not earlier_report or target in map(os.path.realpath, paths):
            raise InputError(f"{output} is one of the logs; choose another name for --output")
    return others


def _render(diagnosis: Diagnosis, format: ReportFormat, inputs: list[Input]) -> str:
    if format is ReportFormat.html:
        from ..reports import page

        return page.render(diagnosis, inputs)
    renderers = {"text": terminal.render, "json": as_json.render, "markdown": markdown.render}
    return renderers[format.value](diagnosis)
