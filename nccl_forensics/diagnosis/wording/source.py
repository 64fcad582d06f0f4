"""What the user's source adds to an account: the guilty lines, and paths as the user has them."""

import os

from ...events.text import shareable
from ...hazards import SWALLOWED, Program
from ...timeline import Attempt
from ..findings import Finding
from ..hangs import Hang
from ..hangs.clues.source import Fit
from ..hangs.clues.source_sites import SourceSites
from .evidence import Account, Evidence, GuiltyCode, Location

_MAX_SHOWN = 7
_QUOTE_CHARACTERS = 200
_LISTED = 3


def add_source(account: Account, attempt: Attempt, finding: Finding, program: Program) -> None:
    sites = SourceSites(attempt, program)
    account.location = _relocated(account.location, sites)
    account.notes += [*_on_changed_files(sites), *_on_missing_files(sites)]
    account.notes += [
        f"{each.file}:{each.line} could not be read as Python: {each.reason}" for each in program.unread[:_LISTED]
    ]
    if isinstance(finding, Hang) and (fit := _best_fit(finding)):
        account.code = code = _guilty_code(fit)
        raised_at = account.location if fit.hazard.code == SWALLOWED and finding.shows_a_caught_error else None
        account.location = raised_at or Location(fit.file.name, code.guilty_line)
        quote = _shown(fit.file.lines[code.guilty_line]).strip()
        account.evidence.append(Evidence(fit.file.name, code.guilty_line, quote, code.note))


def _best_fit(hang: Hang) -> Fit | None:
    hypothesis = hang.hypothesis
    clues = sorted((clue for clue in hypothesis.clues if hypothesis.points(clue) > 0), key=hypothesis.points)
    return next((fit for clue in reversed(clues) if (fit := hypothesis.clues[clue].fit)), None)


def _relocated(at: Location | None, sites: SourceSites) -> Location | None:
    """From the cluster's path to the user's."""
    frame = next((frame for frame in sites.frames if at == Location(frame.file, frame.line)), None)
    match = sites.program.match(frame) if frame else None
    return Location(match.file.name, match.line) if match and match.line else at


def _on_changed_files(sites: SourceSites) -> list[str]:
    changed = sorted({match.file.name for match in map(sites.program.match, sites.frames) if match and match.changed})
    return [f"{name} has changed since the run, so its lines may not be those that ran" for name in changed[:_LISTED]]


def _on_missing_files(sites: SourceSites) -> list[str]:
    if not sites.frames or any(map(sites.program.match, sites.frames)) or len(sites.pastes) == len(sites.program.files):
        return []
    return [
        f"the source holds none of the files in the log's stacks, such as {os.path.basename(sites.frames[-1].file)}"
    ]


def _guilty_code(fit: Fit) -> GuiltyCode:
    file, hazard, _ = fit
    line, note = _guilty_line(fit)
    first, last = sorted((hazard.guard_line, line))
    numbers = [number for number in range(first, last + 1) if file.lines.get(number, "").strip()]
    shown = numbers if len(numbers) <= _MAX_SHOWN else [*numbers[:2], *numbers[-2:]]
    corrected = hazard.corrected if line == hazard.place.line or not hazard.selection else None
    corrected = corrected and "\n".join(map(_shown, corrected.split("\n")))
    lines = [(number, _shown(file.lines[number])) for number in shown]
    return GuiltyCode(shareable(file.name), lines, line, hazard.guard_line, shareable(note), corrected)


def _guilty_line(fit: Fit) -> tuple[int, str]:
    _, hazard, reach = fit
    if reach and hazard.selection and reach is not hazard.reaches[0]:
        return reach.chain[0].line, f"{hazard.selection.in_words()} reaches {reach.in_words()}, which needs every rank"
    if reach and hazard.code == SWALLOWED:
        return reach.chain[0].line, f"a rank that raises here skips {reach.in_words()}, and the handler carries on"
    return hazard.place.line, hazard.message


def _shown(line: str) -> str:
    return shareable(line.expandtabs(4)).rstrip()[:_QUOTE_CHARACTERS]
