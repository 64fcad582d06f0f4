"""Choosing the fix from fixes.ini."""

import configparser
import functools
from pathlib import Path

from ...timeline import Attempt
from ..findings import Cause, Finding

_FRAMEWORKS = ("transformers", "lightning", "deepspeed", "fsdp", "accelerate")
_OPEN_ANYWAY = (Cause.UNDETERMINED, Cause.SLOW_RANK, Cause.PROCESS_CRASH)
_TO_BE_SURE = "To be sure, run it again and analyze the output of all ranks, with any dumps and stack files."


@functools.cache
def _fixes() -> configparser.ConfigParser:
    fixes = configparser.ConfigParser(delimiters=["="], interpolation=None)
    fixes.read(Path(__file__).with_suffix(".ini"), encoding="utf-8")
    return fixes


def fix_for(attempt: Attempt, finding: Finding) -> str:
    fixes = _fixes()[finding.cause.value]
    frameworks = [name for name in _FRAMEWORKS if name in attempt.frameworks]
    keys = (finding.kind, finding.action, finding.outcome, *frameworks, "fix")
    fix = " ".join(next(fixes[key] for key in keys if key and key in fixes).split())
    if finding.action == "collect_more" and finding.cause not in _OPEN_ANYWAY:
        return f"If this cause is right, {fix[0].lower()}{fix[1:]} {_TO_BE_SURE}"
    return fix


def check_for(cause: Cause) -> str:
    return " ".join(_fixes()[cause.value]["check"].split())
