"""Analysing many jobs, each where a worker is free."""

import os
from collections.abc import Callable

from .diagnosis.verdict.fleet import Fleet, Job, describe, unreadable
from .pipeline import diagnose_inputs
from .reading import InputError, find_inputs
from .timeline import Layout
from .workers import Workers


def triage_jobs(paths: list[str], workers: Workers, on_done: Callable[[], None] | None = None) -> Fleet:
    jobs = []
    for found in workers.map(_triage_path, [(path, os.getcwd()) for path in paths]):
        jobs += found
        if on_done:
            on_done()
    return Fleet(jobs)


def _triage_path(place: tuple[str, str]) -> list[Job]:
    path, base = place
    try:
        return describe(path, diagnose_inputs(*find_inputs([path], base), Layout()))
    except InputError as error:
        return [unreadable(path, str(error))]
    except Exception as error:  # one job must never stop the rest
        return [unreadable(path, f"the analysis failed with {type(error).__name__}: {error}")]
