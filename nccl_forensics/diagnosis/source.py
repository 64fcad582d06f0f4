"""Weighs the findings against the user's source code."""

from ..hazards import (
    GUARDED_BARRIER,
    GUARDED_COLLECTIVE,
    JOINED_EVALUATION,
    LOCAL_EXIT,
    SWALLOWED,
    UNEVEN_LOOP,
    Hazard,
    Program,
)
from ..timeline import Attempt
from . import source_fits
from .findings import LOW, MEDIUM, POSSIBLE, Finding
from .source_sites import SourceSites
from .stall import Stall

_FITS = {
    GUARDED_BARRIER: source_fits.guarded,
    GUARDED_COLLECTIVE: source_fits.guarded,
    SWALLOWED: source_fits.swallowed,
    LOCAL_EXIT: source_fits.left_alone,
    UNEVEN_LOOP: source_fits.ran_out,
    JOINED_EVALUATION: source_fits.joined,
}


def weigh_source(attempt: Attempt, stall: Stall | None, findings: list[Finding], program: Program) -> list[str]:
    """Changes `findings` in place, and returns notes. Without a stall it only corrects their paths."""
    sites = SourceSites(attempt, program)
    for finding in findings:
        sites.relocate(finding)
    if stall:
        fits = [
            (fit, file, hazard)
            for file, hazard in program.hazards
            if (fit := _FITS[hazard.code](stall, sites, file, hazard))
        ]
        fits.sort(key=lambda each: -each[0].finding.weight)
        causes: set[str] = set()
        for (fitted, reach), file, hazard in fits:
            if fitted.cause not in causes and (merged := _merge(fitted, findings, hazard)):
                causes.add(fitted.cause)
                raised_at = merged.location if hazard.code == SWALLOWED else None
                sites.show(merged, file, hazard, reach)
                merged.location = raised_at or merged.location
        if "rank0_only_barrier" not in causes:
            _doubt_barrier(stall, sites, findings)
    return sites.notes()


def _merge(fitted: Finding, findings: list[Finding], hazard: Hazard) -> Finding | None:
    """The finding that the hazard now supports."""
    rivals = [finding for finding in findings if finding.cause == fitted.cause]
    known = max(rivals, key=lambda finding: finding.weight, default=None)
    if not known:
        findings += [fitted] * (fitted.weight >= LOW)
        return fitted if fitted.weight >= LOW else None
    if fitted.weight > known.weight:
        if hazard.selection or known.weight < MEDIUM:
            known.summary = fitted.summary
        if hazard.selection:
            known.culprits, known.suspects = fitted.culprits, fitted.suspects
        known.weight, known.action, known.against = fitted.weight, fitted.action, []
        known.kind = fitted.kind or known.kind
    elif hazard.sure and fitted.weight >= MEDIUM:
        known.weight += 0.3
    return known


def _doubt_barrier(stall: Stall, sites: SourceSites, findings: list[Finding]) -> None:
    """No guarded barrier fits the log, so ask whether the source rules one out."""
    barrier = next((finding for finding in findings if finding.cause == "rank0_only_barrier"), None)
    call = stall.odd_call
    if not barrier or not call:
        return
    ran = [
        hazard for file, hazard in sites.program.hazards if hazard.selection and sites.ran(file, hazard) is not False
    ]
    if any(reach.op in ("BARRIER", None) for hazard in ran for reach in hazard.reaches):
        return
    matches = [sites.program.match(frame) for frame in sites.frames]
    if sites.is_unguarded(call):
        barrier.weight = min(barrier.weight, POSSIBLE)
        barrier.against.insert(0, "the source shows that no rank test guards this call")
        if stall.pattern == "elsewhere":
            for finding in findings:
                finding.weight += 0.4 * (finding.cause == "uneven_dataset" and LOW <= finding.weight < MEDIUM)
    elif not call.site.user_frames and matches and all(match and not match.changed for match in matches):
        barrier.weight -= 0.7
        barrier.against.insert(0, "the source shows no barrier under a rank test")
