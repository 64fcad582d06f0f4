"""The `check` command: hazards in training code, before a run."""

import enum
import json
import sys
from typing import Annotated

import typer

from ..events.text import shareable
from . import console

HAZARD_FOUND = 1
_SCHEMA_VERSION = 1


class CheckFormat(str, enum.Enum):
    text = "text"
    json = "json"


def check(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Python files, or folders of them.")],
    format: Annotated[CheckFormat, typer.Option(help="The form of the list.")] = CheckFormat.text,
) -> None:
    """Find collectives that only some ranks would reach, before a run."""
    from ..hazards import load_program

    program = load_program(paths, [])
    hazards = program.sure_hazards()
    if format is CheckFormat.json:
        report = {
            "schema_version": _SCHEMA_VERSION,
            "files": len(program.files),
            "hazards": [
                {
                    "file": shareable(hazard.place.file),
                    "line": hazard.place.line,
                    "column": hazard.place.column,
                    "code": hazard.code,
                    "message": shareable(hazard.message),
                    "guard_line": hazard.guard_line,
                }
                for hazard in hazards
            ],
            "unread": [
                {"file": shareable(file), "line": line, "column": column, "reason": shareable(reason)}
                for file, line, column, reason in program.unread
            ],
        }
        sys.stdout.write(json.dumps(report, indent=2) + "\n")
    else:
        for file, line, column, reason in program.unread:
            console.warn(f"{file}:{line}:{column}: not checked: {reason}")
        console.show(
            (shareable(f"{each.place.file}:{each.place.line}:{each.place.column}: {each.code} {each.message}"), "")
            for each in hazards
        )
    if hazards:
        raise typer.Exit(HAZARD_FOUND)
