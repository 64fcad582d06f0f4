"""The report for programs. docs/report.schema.json is its schema."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from ..diagnosis import Diagnosis, Evidence, GroupPicture, Verdict
from ..diagnosis.wording.phrases import runs

SCHEMA_VERSION = 1


def render(diagnosis: Diagnosis) -> str:
    return json.dumps(as_dict(diagnosis), indent=2) + "\n"


def as_dict(diagnosis: Diagnosis) -> dict[str, Any]:
    before, coverage = diagnosis.before, diagnosis.coverage
    return {
        "schema_version": SCHEMA_VERSION,
        "verdict": verdict_dict(diagnosis.verdict),
        "alternatives": [
            {"cause": each.cause, "against": list(each.against), "check": each.check} for each in diagnosis.alternatives
        ],
        "processes": [asdict(each) for each in diagnosis.placements],
        "waiting_rank_ranges": _ranges(diagnosis.waiting_ranks),
        "groups": [_group(picture) for picture in diagnosis.groups],
        "chain": [
            {
                "waiting_rank_ranges": _ranges(wait.waiting_ranks),
                "group": wait.group,
                "awaited_rank_ranges": _ranges(wait.awaited_ranks),
            }
            for wait in diagnosis.chain
        ],
        "stall_began": before.stall_began,
        "last_step": before.last_step,
        "last_checkpoint": before.last_checkpoint and _evidence(before.last_checkpoint),
        "attempt": diagnosis.attempt.number,
        "attempts": [verdict_dict(verdict) for verdict in diagnosis.attempts],
        "jobs": [{"files": job.files, "attempts": job.attempts} for job in diagnosis.jobs],
        "corrected_code": diagnosis.code and diagnosis.code.corrected,
        "patch": diagnosis.code and diagnosis.code.patch,
        "notes": list(diagnosis.notes),
        "advice": [asdict(each) for each in reversed(diagnosis.advice)],  # programs take the last for the chief one
        "coverage": vars(coverage)
        | {
            "not_understood": [{"file": file, "line": line} for file, line in coverage.not_understood],
            "skipped": [each._asdict() for each in coverage.skipped],
            "cut_short": [each._asdict() for each in coverage.cut_short],
        },
    }


def verdict_dict(verdict: Verdict) -> dict[str, Any]:
    return asdict(verdict) | {"evidence": [_evidence(each) for each in verdict.evidence]}


def _evidence(evidence: Evidence) -> dict[str, Any]:
    return {"file": evidence.file, "line": evidence.line, "text": evidence.text, "note": evidence.note}


def _ranges(ranks: Iterable[int]) -> list[list[int]]:
    return [list(run) for run in runs(ranks)]


def _group(picture: GroupPicture) -> dict[str, Any]:
    def from_one(number: int | None) -> int | None:
        return None if number is None else number + picture.offset

    cohorts = [
        {
            "rank_ranges": _ranges(cohort.ranks),
            "state": cohort.state.partition(" ")[0],
            "last_completed": from_one(cohort.completed),
            "seq_num": from_one(cohort.transfer_num if cohort.seq_num is None else cohort.seq_num),
            "last_enqueued": from_one(cohort.enqueued),
            "op": cohort.op,
            "numel": cohort.numel,
        }
        for cohort in picture.cohorts
    ]
    return {"name": picture.name, "cohorts": cohorts}
