"""What `check` found."""

from typing import TYPE_CHECKING, Any

from ..events.text import shareable

if TYPE_CHECKING:
    from ..hazards import Hazard, Program, SourceFile

_SCHEMA_VERSION = 1


def in_words(hazard: "Hazard", file: "SourceFile") -> str:
    line = hazard.place.line
    cell = f"in cell {file.cells[line]}, " if line in file.cells else ""
    return cell + ("" if hazard.sure else "possibly, ") + hazard.message


def as_dict(hazards: "list[Hazard]", program: "Program") -> dict[str, Any]:
    return {
        "schema_version": _SCHEMA_VERSION,
        "files": len(program.files),
        "hazards": [_hazard(hazard) for hazard in hazards],
        "unread": [
            {"file": shareable(file), "line": line, "column": column, "reason": shareable(reason)}
            for file, line, column, reason in program.unread
        ],
    }


def _hazard(hazard: "Hazard") -> dict[str, Any]:
    return {
        "file": shareable(hazard.place.file),
        "line": hazard.place.line,
        "column": hazard.place.column,
        "code": hazard.code,
        "message": shareable(hazard.message),
        "guard_line": hazard.guard_line,
        "sure": hazard.sure,
        "path": [{"file": shareable(file), "line": line, "note": shareable(note)} for file, line, note in hazard.path],
    }
