"""The table of many jobs, for a terminal, a program or a spreadsheet."""

import csv
import io
import json
import shlex
import textwrap
from collections.abc import Iterator
from dataclasses import asdict, fields
from typing import Any

from ..diagnosis import Verdict
from ..diagnosis.verdict.fleet import Fleet, Host, Job
from ..diagnosis.wording.phrases import rank_list
from ..events.text import shareable
from .as_json import SCHEMA_VERSION, verdict_dict
from .rows import spreadsheet_cell
from .tables import Line, table_lines

COLUMNS = ["job", *(field.name for field in fields(Verdict)), "error", "attempt", "files"]
_LISTED = 10


def as_dict(fleet: Fleet) -> dict[str, Any]:
    return {
        "schema_version": SCHEMA_VERSION,
        "jobs": list(map(_job_dict, fleet.jobs)),
        "failures": [asdict(failure) for failure in fleet.failures()],
        "hosts": [asdict(host) for host in fleet.hosts()],
    }


def _job_dict(job: Job) -> dict[str, Any]:
    part = {"attempt": job.part.attempt, "files": job.part.files} if job.part else {}
    return {"job": job.job, **verdict_dict(job.verdict), "error": job.error, **part}


def as_json(fleet: Fleet) -> str:
    return json.dumps(as_dict(fleet), indent=2) + "\n"


def as_csv(fleet: Fleet) -> str:
    writer = csv.writer(output := io.StringIO(), lineterminator="\n")
    writer.writerow(COLUMNS)
    for row in as_dict(fleet)["jobs"]:
        row["location"] = row["location"] and "{file}:{line}".format(**row["location"])
        row["evidence"] = ["{file}:{line}".format(**quote).removesuffix(":None") for quote in row["evidence"]]
        writer.writerow(
            spreadsheet_cell(" ".join(map(str, v)) if isinstance(v, list) else v) for v in map(row.get, COLUMNS)
        )
    return output.getvalue()


def lines(fleet: Fleet, width: int) -> Iterator[Line]:
    failures = fleet.failures()
    repeaters = [host for host in fleet.hosts() if host.blamed > 1]
    failed, unread = sum(len(failure.jobs) for failure in failures), [job for job in fleet.jobs if job.error]
    headline = f"{failed:,} of {len(fleet.jobs):,} jobs failed"
    headline += f", and {len(unread):,} could not be read" if unread else ""
    headline += f"; {repeaters[0].host} is blamed in {repeaters[0].blamed}." if repeaters else "."
    yield from [(headline, "bold"), ("", "")]
    yield from _table([["job", "cause", "confidence", "ranks", "hosts", "action"], *map(_row, fleet.jobs)])
    if unread:
        yield from [("", ""), ("Could not be read", "bold"), *((f"  {job.error}", "") for job in unread)]
    if repeated := [failure for failure in failures if len(failure.jobs) > 1][:_LISTED]:
        yield from [("", ""), ("The same failure", "bold")]
        rows = [[f"{len(each.jobs):,}", each.cause, each.where or "", shareable(each.jobs[0])] for each in repeated]
        yield from _table([["jobs", "cause", "where", "for example"], *rows])
    if repeaters:
        yield from [("", ""), ("Hosts blamed more than once, for faults not of the code", "bold")]
        rows = [[h.host, str(h.blamed), str(h.with_hardware_evidence), str(h.took_part)] for h in repeaters[:_LISTED]]
        yield from _table([["host", "blamed", "on hardware evidence", "jobs it took part in"], *rows])
    yield "", ""
    yield from (
        (line, "bold green")
        for line in textwrap.wrap(
            _next_step(fleet, repeaters), max(60, width), break_long_words=False, break_on_hyphens=False
        )
    )


def _row(job: Job) -> list[str]:
    verdict = job.verdict
    if job.error:
        return [shareable(job.job), "(unreadable)", "", "", "", ""]
    ranks = rank_list(verdict.culprit_ranks, limit=2) or ("all" if verdict.scope == "all_ranks" else "-")
    hosts = verdict.culprit_hosts
    named = f"{hosts[0]} and {len(hosts) - 1:,} more" if len(hosts) > 1 else "".join(hosts) or "-"
    return [shareable(job.name), verdict.cause, verdict.confidence, ranks, named, verdict.action]


def _table(rows: list[list[str]]) -> Iterator[Line]:
    return table_lines(rows, ["dim", *[""] * (len(rows) - 1)])


def _next_step(fleet: Fleet, repeaters: list[Host]) -> str:
    if proven := [host.host for host in repeaters if host.with_hardware_evidence > 1]:
        return f"Drain these hosts, or keep jobs off them: sbatch --exclude={shlex.quote(','.join(proven))}"
    if failures := fleet.failures():
        job = next(job for job in fleet.jobs if job.name == failures[0].jobs[0])
        which = f" --attempt {job.part.attempt}" if job.part else ""
        return f"Start with the commonest failure: nccl-forensics analyze {shlex.quote(shareable(job.job))}{which}"
    return "Check the paths of the unreadable jobs." if any(job.error for job in fleet.jobs) else "Nothing to do."
