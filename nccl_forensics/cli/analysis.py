"""The `analyze` command."""

import enum
import sys
from collections.abc import Sequence
from pathlib import Path

from ..diagnosis import Diagnosis
from ..pipeline import diagnose_inputs
from ..reading import Input, InputError, Skipped
from ..reports import as_json, markdown, terminal
from ..timeline import Layout
from ..workers import Workers
from . import console

NOTHING_RECOGNISED = 3
_LARGEST_REPORT = 2**24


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
        inputs, skipped = _without_output(inputs, skipped, output, paths)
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


def _without_output(
    inputs: list[Input], skipped: list[Skipped], output: Path, paths: list[str]
) -> tuple[list[Input], list[Skipped]]:
    """An earlier report in the log folder is no evidence, and nothing else there must ever be overwritten."""
    if not output.parent.is_dir():
        raise InputError(f"{output.parent}: no such folder for --output")
    if not output.is_file():
        return inputs, skipped
    names = [*(part.name for item in inputs for part in _parts(item)), *(each.file for each in skipped)]
    targets = {name for name in names if _is_same_file(name, output)}
    if not targets.isdisjoint(paths) or (targets and not _is_a_report(output)):
        raise InputError(f"{output} is one of the logs; choose another name for --output")
    others: list[Input] = []
    for item in inputs:
        parts = [part for part in _parts(item) if part.name not in targets]
        others += [item] if len(parts) > len(item.older) else parts
    return others, [each for each in skipped if each.file not in targets]


def _parts(item: Input) -> list[Input]:
    return [*item.older, item._replace(older=())]


def _is_same_file(name: str, output: Path) -> bool:
    try:
        return output.samefile(name)
    except (OSError, ValueError):  # a URL, or standard input
        return False


def _is_a_report(file: Path) -> bool:
    if file.stat().st_size > _LARGEST_REPORT:
        return False
    content = file.read_bytes()
    return not content or b"nccl-forensics explain" in content or b'"schema_version"' in content[:40]


def _render(diagnosis: Diagnosis, format: ReportFormat, inputs: list[Input]) -> str:
    if format is ReportFormat.html:
        from ..reports import page

        return page.render(diagnosis, inputs)
    renderers = {"text": terminal.render, "json": as_json.render, "markdown": markdown.render}
    return renderers[format.value](diagnosis)
