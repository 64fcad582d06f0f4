"""The `check` command: hazards in training code, before a run."""

import enum
import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from ..events.text import shareable
from ..reading import InputError
from ..reports import hazard_list
from . import console
from .version import installed_version

if TYPE_CHECKING:
    from ..hazards import Hazard, Program

HAZARD_FOUND = 1


class CheckFormat(str, enum.Enum):
    text = "text"
    json = "json"
    sarif = "sarif"


def check(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Python files, notebooks, or folders of them.")],
    format: Annotated[CheckFormat, typer.Option(help="The form of the list.")] = CheckFormat.text,
    possible: Annotated[bool, typer.Option("--possible", help="Also list what depends on settings or data.")] = False,
) -> None:
    """Find collectives that only some ranks would reach, before a run."""
    from ..hazards import load_program

    program = load_program(paths, [])
    hazards = program.listed(possible)
    if all(file.unread and file.name.endswith(".ipynb") and not file.cells for file in program.files):
        raise InputError(f"{program.unread[0].file}: {program.unread[0].reason}")
    if format is CheckFormat.json:
        sys.stdout.write(json.dumps(hazard_list.as_dict(hazards, program), indent=2) + "\n")
    elif format is CheckFormat.sarif:
        from ..reports import sarif

        sys.stdout.write(json.dumps(sarif.as_dict(hazards, program, installed_version()), indent=2) + "\n")
    else:
        for file, line, column, reason in program.unread:
            console.warn(f"{file}:{line}:{column}: not checked: {reason}")
        console.show((shareable(line), "") for line in _lines(hazards, program) or [_all_clear(program, possible)])
    if any(hazard.sure for hazard in hazards):
        raise typer.Exit(HAZARD_FOUND)


def _lines(hazards: "list[Hazard]", program: "Program") -> list[str]:
    lines, files = [], {file.name: file for file in program.files}
    for hazard in hazards:
        file, line, column, _ = hazard.place
        lines.append(f"{file}:{line}:{column}: {hazard.code} {hazard_list.in_words(hazard, files[file])}")
        lines += [f"    {step.file}:{step.line}: {step.note}" for step in hazard.path]
    return lines


def _all_clear(program: "Program", possible: bool) -> str:
    read = [file for file in program.files if file.cells or not file.unread]
    if not read:
        return "Nothing was checked: no file could be read."
    lines = sum(len(file.text.splitlines()) for file in read)
    more = 0 if possible else len(program.listed(possible=True))
    found = f"No hazard in {len(read):,} file{'s' * (len(read) != 1)} ({lines:,} line{'s' * (lines != 1)})."
    return found + (f" --possible lists {more:,} that depend{'s' * (more == 1)} on settings or data." if more else "")
