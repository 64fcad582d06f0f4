"""What `check` found, as SARIF 2.1.0, for code scanning."""

import os
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from ..events.text import shareable
from ..hazards import (
    GUARDED_BARRIER,
    GUARDED_COLLECTIVE,
    JOINED_EVALUATION,
    LOCAL_EXIT,
    SWALLOWED,
    UNEVEN_LOOP,
    UNUSED_PARAMETERS,
    Hazard,
    Program,
    SourceFile,
)
from .hazard_list import in_words

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"


class _Rule(NamedTuple):
    name: str
    meaning: str
    remedy: str
    cause: str
    """The page of `explain` that shows faulty and fixed code."""


_RULES = {
    GUARDED_BARRIER: _Rule(
        "GuardedBarrier",
        "A barrier that only some ranks reach",
        "Move the barrier out of the test, so that every rank calls it.",
        "rank0_only_barrier",
    ),
    GUARDED_COLLECTIVE: _Rule(
        "GuardedCollective",
        "A collective that only some ranks reach",
        "Move the collective out of the test, or have all ranks agree on the test first.",
        "conditional_collective",
    ),
    SWALLOWED: _Rule(
        "SwallowedException",
        "A collective that a rank skips when it catches an exception and carries on",
        "Raise the exception again, or have all ranks agree on whether any of them failed.",
        "evaluate_exception",
    ),
    LOCAL_EXIT: _Rule(
        "LocalExit",
        "A break, continue, return or exit by which some ranks skip a collective",
        "Have all ranks vote, and leave or skip together.",
        "conditional_collective",
    ),
    UNEVEN_LOOP: _Rule(
        "UnevenLoop",
        "A collective in a loop whose length differs between ranks",
        "Give every rank the same number of turns, or move the collective after the loop.",
        "uneven_dataset",
    ),
    JOINED_EVALUATION: _Rule(
        "JoinedEvaluation",
        "Join around an evaluation loop",
        "Evaluate without Join, and reduce the results after the loop.",
        "uneven_dataset",
    ),
    UNUSED_PARAMETERS: _Rule(
        "UnusedParameters",
        "A layer of a wrapped model that only some ranks run",
        "Run the same layers on every rank.",
        "divergent_graph",
    ),
}


def as_dict(hazards: list[Hazard], program: Program, version: str) -> dict[str, Any]:
    files = {file.name: file for file in program.files}
    unread = [
        {"level": "warning", "message": _message(f"not checked: {reason}"), "locations": [_location(file, line)]}
        for file, line, _, reason in program.unread
    ]
    driver = {"name": "nccl-forensics", "version": version, "rules": [_rule(*each) for each in _RULES.items()]}
    run = {
        "tool": {"driver": driver},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": unread}],
        "columnKind": "unicodeCodePoints",
        "results": [_result(hazard, files[hazard.place.file]) for hazard in hazards],
    }
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _rule(code: str, rule: _Rule) -> dict[str, Any]:
    return {
        "id": code,
        "name": rule.name,
        "shortDescription": {"text": f"{rule.meaning}."},
        "fullDescription": {"text": f"{rule.meaning}. The ranks fall out of step, and the job can hang."},
        "help": {"text": f"{rule.remedy} See `nccl-forensics explain {rule.cause}`."},
        "defaultConfiguration": {"level": "error"},
    }


def _result(hazard: Hazard, file: SourceFile) -> dict[str, Any]:
    line = hazard.place.line
    result: dict[str, Any] = {
        "ruleId": hazard.code,
        "ruleIndex": list(_RULES).index(hazard.code),
        "level": "error" if hazard.sure else "warning",
        "message": _message(in_words(hazard, file)),
        "locations": [_location(file.name, line, _column(hazard, file))],
    }
    if steps := [
        {"location": _location(step.file, step.line) | {"message": _message(step.note)}} for step in hazard.path
    ]:
        result["codeFlows"] = [{"threadFlows": [{"locations": steps}]}]
    return result


def _column(hazard: Hazard, file: SourceFile) -> int | None:
    """Python counts bytes, and SARIF characters. A cell's column is not that of the notebook's file."""
    if file.cells:
        return None
    before = file.lines.get(hazard.place.line, "").encode()[: hazard.place.column - 1]
    return len(before.decode(errors="ignore")) + 1


def _message(text: str) -> dict[str, str]:
    # A single brace would start a placeholder.
    return {"text": shareable(text).replace("{", "{{").replace("}", "}}")}


def _location(file: str, line: int, column: int | None = None) -> dict[str, Any]:
    region = {"startLine": line} | ({"startColumn": column} if column else {})
    return {"physicalLocation": {"artifactLocation": _artifact(file), "region": region}}


def _artifact(file: str) -> dict[str, str]:
    """Code scanning finds a file by its path from the checkout's root, which is where `check` runs."""
    here, path = Path.cwd(), Path(os.path.abspath(file))
    for spelling in (path, Path(os.path.realpath(file))):
        if spelling.is_relative_to(here):
            return {"uri": quote(os.fsencode(spelling.relative_to(here).as_posix())), "uriBaseId": "%SRCROOT%"}
    return {"uri": path.as_uri()}
