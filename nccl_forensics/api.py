"""The functions and the report that programs and notebooks use."""

import functools
import json
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from .diagnosis import Diagnosis, Verdict
from .pipeline import diagnose_inputs
from .reading import Input, find_inputs
from .reports import as_json, markdown, quotes, terminal
from .timeline import Layout
from .workers import Workers

if TYPE_CHECKING:
    import pandas as pd

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class Report:
    """The result of an analysis. It prints as the terminal report, and displays itself in a notebook."""

    def __init__(self, diagnosis: Diagnosis, inputs: list[Input]) -> None:
        # The files may change or go before the report is displayed.
        self._diagnosis, self._quotes = diagnosis, quotes.gather(diagnosis, inputs)

    @property
    def verdict(self) -> Verdict:
        return self._diagnosis.verdict

    @functools.cached_property
    def events(self) -> "pd.DataFrame":
        """The retained events of the attempt that is reported."""
        from .reports import rows

        flat = rows.event_rows(self._diagnosis.attempt.events)
        return self._frame((row | {"detail": json.dumps(row["detail"])} for row in flat), rows.EVENT_COLUMNS)

    @functools.cached_property
    def timeline(self) -> "pd.DataFrame":
        """Each rank's completed, stuck and enqueued calls, and the state of ranks that were not waiting."""
        from .reports import rows

        return self._frame(rows.timeline_rows(self._diagnosis.attempt), rows.TIMELINE_COLUMNS)

    def _frame(self, rows: Iterable[dict[str, Any]], columns: dict[str, str]) -> "pd.DataFrame":
        from .reports import frames

        return frames.to_frame(rows, columns, frames.year_of(self._diagnosis.attempt.events))

    def to_dict(self) -> dict[str, Any]:
        """What `--format json` prints."""
        return as_json.as_dict(self._diagnosis)

    def to_html(self) -> str:
        """What `--format html` prints."""
        from .reports import page

        return page.lay_out(self._diagnosis, self._quotes)

    def to_markdown(self) -> str:
        """What `--format markdown` prints."""
        return markdown.render(self._diagnosis)

    def __str__(self) -> str:
        return terminal.render(self._diagnosis)

    def __repr__(self) -> str:
        return f"<Report {self.verdict.cause}: {self.verdict.summary}>"

    def _repr_html_(self) -> str:
        from .reports import page

        return page.lay_out(self._diagnosis, self._quotes, whole_page=False)


def path_list(paths: Paths | None) -> list[str]:
    each = [] if paths is None else [paths] if isinstance(paths, str | os.PathLike) else paths
    return [os.path.expanduser(path) for path in each]


def analyze(
    paths: Paths,
    source: Paths | None = None,
    *,
    world_size: int | None = None,
    ranks_per_node: int | None = None,
    attempt: int | None = None,
    jobs: int | None = 1,
    dask: str | None = None,
) -> Report:
    """Analyse the newest job in these files, folders or archives. Raises InputError if nothing can be read."""
    inputs, skipped = find_inputs(path_list(paths))
    return Report(
        diagnose_inputs(
            inputs, skipped, Layout(world_size, ranks_per_node), attempt, Workers(jobs, dask), sources=path_list(source)
        ),
        inputs,
    )


def analyze_text(
    text: str,
    source: Paths | None = None,
    *,
    world_size: int | None = None,
    ranks_per_node: int | None = None,
    attempt: int | None = None,
) -> Report:
    """Analyse a pasted log. Its evidence cites the file `<text>`."""
    paste = Input("<text>", content=text.encode(errors="replace"))
    return Report(
        diagnose_inputs([paste], [], Layout(world_size, ranks_per_node), attempt, sources=path_list(source)), [paste]
    )


def triage(paths: Paths, *, jobs: int | None = 1, dask: str | None = None) -> "pd.DataFrame":
    """One row for each job in these folders, logs or archives. `attrs` holds the failures and hosts tables."""
    from .fleet import triage_jobs
    from .reports import frames

    return frames.triage_frame(triage_jobs(path_list(paths), Workers(jobs, dask)))


def load_ipython_extension(ipython: Any) -> None:
    """`%load_ext nccl_forensics` adds the `%%nccl_forensics` cell magic."""
    from .magic import read_options

    def nccl_forensics(line: str, cell: str = "") -> Report:
        """Analyse the log in this cell, and any at the paths that follow the magic's name.

        %%nccl_forensics [PATH ...] [--source PATH] [--world-size N] [--ranks-per-node N] [--attempt N]
        """
        options = read_options(line)
        inputs, skipped = find_inputs(path_list(options.paths))
        inputs += [Input("<cell>", content=cell.encode(errors="replace"))] if cell.strip() else []
        layout = Layout(options.world_size, options.ranks_per_node)
        diagnosis = diagnose_inputs(inputs, skipped, layout, options.attempt, sources=path_list(options.source))
        return Report(diagnosis, inputs)

    ipython.register_magic_function(nccl_forensics, "line_cell")
