"""What the user's source adds to an account: the guilty lines, and paths as the user has them."""

import os
import re
import textwrap

from ...events.text import shareable
from ...hazards import LOCAL_EXIT, SWALLOWED, UNEVEN_LOOP, UNUSED_PARAMETERS, Hazard, Program, SourceFile
from ...hazards.corrections import correction
from ...hazards.patches import patch_of
from ...timeline import Attempt
from ..findings import Cause, Finding
from ..hangs import Hang
from ..hangs.clues.source import Fit
from ..hangs.clues.source_sites import SourceSites
from .evidence import Account, Evidence, GuiltyCode, Location
from .phrases import shortened

_MAX_SHOWN = 7
_QUOTE_CHARACTERS = 200
_LISTED = 3
_LEADS = 2
_BEHIND_ERRORS = {Cause.DIVERGENT_GRAPH: UNUSED_PARAMETERS, Cause.UNEVEN_DATASET: UNEVEN_LOOP}


def add_source(account: Account, attempt: Attempt, finding: Finding, program: Program) -> None:
    sites = SourceSites(attempt, program)
    account.location = _relocated(account.location, sites)
    account.notes += [*_on_changed_files(sites), *_on_missing_files(sites)]
    account.notes += [
        f"{each.file}:{each.line} could not be read as Python: {each.reason}" for each in program.unread[:_LISTED]
    ]
    fit = _best_fit(finding) if isinstance(finding, Hang) else _behind_an_error(finding, sites)
    if fit:
        _add_guilty_code(account, finding, fit, sites)
    if isinstance(finding, Hang) or finding.cause is Cause.UNDETERMINED:
        account.notes += _leads(sites, fit)


def _add_guilty_code(account: Account, finding: Finding, fit: Fit, sites: SourceSites) -> None:
    account.code = code = _guilty_code(fit, sites)
    account.hazard, program = fit.hazard, sites.program
    quote = _shown(fit.file.lines[code.guilty_line]).strip()
    account.evidence.append(Evidence(fit.file.name, code.guilty_line, quote, code.note))
    edit = fit.hazard.line_to_edit
    if edit.line == fit.hazard.place.line and edit.file == fit.file.name:
        is_raised = fit.hazard.code == SWALLOWED and isinstance(finding, Hang) and finding.shows_a_caught_error
        account.location = (account.location if is_raised else None) or Location(fit.file.name, code.guilty_line)
        return
    account.location = Location(edit.file, edit.line)
    if edit.file == fit.file.name and edit.line in dict(code.lines):
        return
    file = fit.file if edit.file == fit.file.name else next(each for each in program.files if each.name == edit.file)
    reason = "it depends on the rank" if edit.note.startswith("decides") else edit.note
    note = "the line to edit" + (f": {reason}" if fit.hazard.code == UNEVEN_LOOP else "")
    account.evidence.append(Evidence(edit.file, edit.line, _shown(file.lines[edit.line]).strip(), note))


def _behind_an_error(finding: Finding, sites: SourceSites) -> Fit | None:
    """DDP's error about unused parameters is raised a step later, far from the branch that left them out."""
    code = _BEHIND_ERRORS.get(finding.cause)
    return next((Fit(file, each) for file, each in sites.hazards if each.code == code), None) if code else None


def _leads(sites: SourceSites, shown: Fit | None) -> list[str]:
    """A hazard that the verdict does not rest on may still be the cause."""
    near = (each for file, each in sites.hazards if not file.guessed and (each.sure or _is_near(file, each, sites)))
    others = {
        each.place: each for each in reversed([*near]) if shown is None or each.guard_line != shown.hazard.guard_line
    }
    return [f"a lead at {place.file}:{place.line}: {each.message}" for place, each in reversed(others.items())][:_LEADS]


def _is_near(file: SourceFile, hazard: Hazard, sites: SourceSites) -> bool:
    """A sub-group's call is rightly under a rank test, and DDP broadcasts buffers only if the model has any."""
    is_harmless = all(reach.in_subgroup or (reach.role == "buffers" and not reach.sure) for reach in hazard.reaches)
    return sites.is_on_a_stack(file, hazard) and not is_harmless


def _best_fit(hang: Hang) -> Fit | None:
    hypothesis = hang.hypothesis
    clues = sorted((clue for clue in hypothesis.clues if hypothesis.points(clue) > 0), key=hypothesis.points)
    return next((fit for clue in reversed(clues) if (fit := hypothesis.clues[clue].fit)), None)


def _relocated(at: Location | None, sites: SourceSites) -> Location | None:
    """From the cluster's path to the user's."""
    frame = next((frame for frame in sites.frames if at == Location(frame.file, frame.line)), None)
    match = sites.match(frame) if frame else None
    return Location(match.file.name, match.line) if match and match.line else at


def _on_changed_files(sites: SourceSites) -> list[str]:
    changed = sorted({match.file.name for match in map(sites.match, sites.frames) if match and match.changed})
    return [f"{name} has changed since the run, so its lines may not be those that ran" for name in changed[:_LISTED]]


def _on_missing_files(sites: SourceSites) -> list[str]:
    if not sites.frames or any(map(sites.match, sites.frames)) or len(sites.pastes) == len(sites.program.files):
        return []
    return [
        f"the source holds none of the files in the log's stacks, such as {os.path.basename(sites.frames[-1].file)}"
    ]


def _guilty_code(fit: Fit, sites: SourceSites) -> GuiltyCode:
    file, hazard, _ = fit
    line, note = _guilty_line(fit)
    first, last = sorted((hazard.guard_line, line))
    numbers = [number for number in range(first, last + 1) if file.lines.get(number, "").strip()]
    shown = numbers if len(numbers) <= _MAX_SHOWN else [*numbers[:2], *numbers[-2:]]
    lines = [(number, _shown(file.lines[number])) for number in shown]
    return GuiltyCode(shareable(file.name), lines, line, hazard.guard_line, shareable(note), *_corrected(fit, sites))


def _corrected(fit: Fit, sites: SourceSites) -> tuple[str | None, str | None]:
    """The corrected lines and the diff. A diff that masking would change could not be applied."""
    has_changed = any(match and match.changed and match.file is fit.file for match in map(sites.match, sites.frames))
    edit = None if has_changed else correction(fit.file, fit.hazard)
    if edit is None:
        return None, None
    patch = patch_of(fit.file, edit)
    is_safe = patch is not None and all(shareable(line) == line for line in re.split(r"[\r\n\t]", patch))
    return textwrap.dedent("\n".join(shareable(line.expandtabs(4)) for line in edit.lines)), patch if is_safe else None


def _guilty_line(fit: Fit) -> tuple[int, str]:
    _, hazard, reach = fit
    if reach and reach.chain[0].file != hazard.place.file:
        return hazard.place.line, hazard.message
    if reach and hazard.selection and hazard.code != LOCAL_EXIT and reach is not hazard.reaches[0]:
        return reach.chain[0].line, f"{hazard.selection.in_words()} reaches {reach.in_words()}, which needs every rank"
    if reach and hazard.code == SWALLOWED:
        return reach.chain[0].line, f"a rank that raises here skips {reach.in_words()}, and the handler carries on"
    return hazard.place.line, hazard.message


def _shown(line: str) -> str:
    return shortened(shareable(line.expandtabs(4)).rstrip(), _QUOTE_CHARACTERS)
