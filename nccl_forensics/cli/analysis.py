"""What the `analyze` command does, once its options are read."""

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


def report(
    paths: list[str],
    format: str = "text",
    output: Path | None = None,
    source: Sequence[str] = (),
    layout: Layout | None = None,
    attempt: int | None = None,
    workers: Workers | None = None,
) -> int:
    """Returns the exit status."""
    inputs, skipped = console.gather_inputs(paths, read_twice=format == "html")
    if output:
        inputs = _without_output(inputs, output, paths)
    with console.reading_bar(inputs) as advance:
        diagnosis = diagnose_inputs(
            inputs, skipped, layout or Layout(), attempt, workers or Workers(), lambda item: advance(item.size), source
        )
    if output:
        output.write_text(_render(diagnosis, format, inputs), encoding="utf-8", errors="replace")
    elif format == "text":
        console.show(terminal.lines(diagnosis, console.width()))
    else:
        sys.stdout.write(_render(diagnosis, format, inputs))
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


def _render(diagnosis: Diagnosis, format: str, inputs: list[Input]) -> str:
    if format == "html":
        from ..reports import page

        return page.render(diagnosis, inputs)
    renderers = {"text": terminal.render, "json": as_json.render, "markdown": markdown.render}
    return renderers[format](diagnosis)
