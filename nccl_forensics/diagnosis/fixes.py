"""Choosing the fix from fixes.ini."""

import configparser
import functools
from pathlib import Path

from ..timeline import Attempt
from .findings import Finding

_FRAMEWORKS = ("transformers", "lightning", "deepspeed", "fsdp", "accelerate")
_TO_BE_SURE = "To be sure, run it again and analyze the output of all ranks, with any dumps and stack files."


@functools.cache
def _fixes() -> configparser.ConfigParser:
    fixes = configparser.ConfigParser(delimiters=["="], interpolation=None)
    fixes.read(Path(__file__).with_suffix(".ini"), encoding="utf-8")
    return fixes


def fix_for(attempt: Attempt, finding: Finding) -> str:
    fixes = _fixes()[finding.cause]
    frameworks = [name for name in _FRAMEWORKS if name in attempt.frameworks]
    keys = (finding.kind, finding.action, finding.outcome, *frameworks, "fix")
    fix = " ".join(next(fixes[key] for key in keys if key and key in fixes).split())
    if finding.action == "collect_more" and finding.cause not in ("undetermined", "slow_rank", "process_crash"):
        return f"If this cause is right, {fix[0].lower()}{fix[1:]} {_TO_BE_SURE}"
    return fix
