"""The commands and their options."""

import enum
import gc
import sys
from pathlib import Path
from typing import Annotated

import typer

from ..parsing import Digest, stream_events
from ..pipeline import diagnose_inputs, require_readable
from ..reading import InputError
from ..reports import terminal
from ..reports.tables import table_lines
from ..timeline import Layout
from ..workers import Workers
from . import console
from .analysis import NOTHING_RECOGNISED, ReportFormat, report
from .check import check
from .version import installed_version, show_version

# Newer typer carries its own copy of click, so the class has no one name to import.
_UsageError = next(base for base in typer.BadParameter.__mro__ if base.__name__ == "UsageError")

app = typer.Typer(
    help="Names the lagging rank and the likely cause of a hung or dead PyTorch multi-GPU job.",
    add_completion=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Logs = Annotated[
    list[str] | None,
    typer.Argument(metavar="[PATH... | -]", help="Files, folders or archives. With none, standard input is read."),
]
Jobs = Annotated[int | None, typer.Option(metavar="N", help="Processes to use. 1 stays in this one.")]
Dask = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Use this Dask scheduler's workers.")]


def dispatch(arguments: list[str]) -> int:
    """Returns the exit status."""
    command = typer.main.get_command(app)
    try:
        with command.make_context("nccl-forensics", arguments or ["--help"]) as context:
            command.invoke(context)
    except typer.Exit as exit:
        return exit.exit_code
    except _UsageError as error:  # type: ignore[misc]
        raise InputError(f"{error.format_message()} (see --help)") from error
    return 0


class TriageFormat(str, enum.Enum):
    text = "text"
    json = "json"
    csv = "csv"


class OnStall(str, enum.Enum):
    report = "report"
    stop = "stop"


class EventFormat(str, enum.Enum):
    csv = "csv"
    jsonl = "jsonl"


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


@app.command()
def analyze(
    paths: Logs = None,
    format: Annotated[ReportFormat, typer.Option(help="The form of the report.")] = ReportFormat.text,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the report here.")] = None,
    source: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="The training code. May be repeated.")
    ] = None,
    world_size: Annotated[int | None, typer.Option(metavar="N", help="The number of ranks, if not logged.")] = None,
    ranks_per_node: Annotated[int | None, typer.Option(metavar="N", help="The number of ranks on each node.")] = None,
    attempt: Annotated[int | None, typer.Option(metavar="N", help="Report this run or restart, from 0.")] = None,
    jobs: Jobs = None,
    dask: Dask = None,
) -> None:
    """Say which rank lagged, at which collective, why, and what to do."""
    raise typer.Exit(report(paths or [], format, output, source or (), world_size, ranks_per_node, attempt, jobs, dask))


@app.command()
def events(
    paths: Logs = None,
    format: Annotated[EventFormat, typer.Option(help="The form of the rows.")] = EventFormat.csv,
) -> None:
    """Print every structured event, as it is read."""
    from ..reports.rows import write_events

    inputs, skipped = console.gather_inputs(paths)
    digests: list[Digest] = []
    rows = write_events((event for item in inputs for event in stream_events(item, digests)), format.value, sys.stdout)
    require_readable(digests, skipped)
    for file, reason in [*skipped, *((d.file, why) for d in digests if (why := d.skipped or d.why_incomplete))]:
        console.warn(f"{file}: {reason}")
    if not rows:
        raise typer.Exit(NOTHING_RECOGNISED)


@app.command()
def triage(
    paths: Annotated[list[str], typer.Argument(metavar="JOB...", help="A folder, log or archive of one job or many.")],
    format: Annotated[TriageFormat, typer.Option(help="The form of the table.")] = TriageFormat.text,
    jobs: Jobs = None,
    dask: Dask = None,
) -> None:
    """Give each job a row, then group the failures and list the hosts that keep failing."""
    from ..fleet import triage_jobs
    from ..reports import triage as layouts

    gc.enable()
    with console.progress_bar("Analysing", len(paths), len(paths) > 20) as advance:
        fleet = triage_jobs(paths, Workers(jobs, dask), lambda: advance(1))
    if format is TriageFormat.text:
        console.show(layouts.lines(fleet, console.width()))
    else:
        sys.stdout.write(layouts.as_json(fleet) if format is TriageFormat.json else layouts.as_csv(fleet))
    if all(job.error for job in fleet.jobs):
        raise InputError("no job could be read")


@app.command()
def snapshot(
    output: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write into. Nodes can share one.")],
    pid: Annotated[int | None, typer.Argument(metavar="[PID]", help="The launcher or any worker.")] = None,
    interval: Annotated[float, typer.Option(metavar="SECONDS", min=0, max=3600, help="How long to watch.")] = 3,
) -> None:
    """Save the stacks of a job that is hanging now, and say who holds it up. The job is left untouched."""
    from ..snapshot import take_snapshot

    path, problems = take_snapshot(pid, output, interval)
    for message in [*problems, f"wrote {path}"]:
        console.warn(message)
    diagnosis = diagnose_inputs(*console.gather_inputs([str(output)]), Layout())
    console.show(terminal.lines(diagnosis, console.width()))


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="The job's launch command.")],
    output: Annotated[Path | None, typer.Option(metavar="DIR", help="Where to record. Nodes can share it.")] = None,
    stall: Annotated[
        float, typer.Option(metavar="SECONDS", min=2, max=86400, help="A longer wait in a collective is a stall.")
    ] = 120,
    on_stall: Annotated[OnStall, typer.Option(help="Only report, or stop the job and exit 124.")] = OnStall.report,
) -> None:
    """Run a job, and explain any hang or failure as it happens. The job's code needs no change."""
    if sys.platform == "win32":
        raise InputError("run needs Linux or macOS")
    from ..live.recording import default_folder
    from ..live.wrapper import run_job

    gc.enable()
    raise typer.Exit(run_job(command, output or default_folder(), stall, on_stall is OnStall.stop, console.warn))


app.command()(check)


@app.command()
def explain(
    cause: Annotated[str | None, typer.Argument(metavar="[CAUSE]", help="With none, list them.")] = None,
) -> None:
    """Show a cause's signs, mechanism, faulty and fixed code, and look-alikes."""
    from ..diagnosis.wording.explain import causes, page

    if cause is None:
        rows = list(causes().items())
        console.show((text.lstrip(), style) for text, style in table_lines(rows, [""] * len(rows)))
    else:
        console.show((line, "bold" if line.startswith("#") else "") for line in page(cause).splitlines())


@app.command()
def mcp(
    folders: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FOLDER...]", help="All that the tools may read. The default is the current one."),
    ] = None,
) -> None:
    """Serve analyze, check, explain and log lines to a coding agent, by MCP over standard input and output."""
    try:
        from ..agent.server import serve
    except ImportError as error:
        python = "" if sys.version_info >= (3, 11) else "Python 3.11 or newer, and "
        raise InputError(f"mcp needs {python}the MCP SDK: pip install 'mcp>=2.4,<3'") from error
    gc.enable()
    serve(folders or ["."], installed_version())
