"""Choosing from remedies.ini, by what is known of the job and the finding."""

import configparser
import functools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ...events import Event, Exit, Fault, Frame, Notice
from ...timeline import DEFAULT_GROUP, Attempt, fatal_signal
from ...timeline.facts import Place
from ..errors import Failure
from ..findings import Cause, Finding
from ..hangs import Clue, Hang
from .evidence import Account
from .phrases import frame_in_words, who

_SIGKILL = 9
_STALL_S = 60
_SETTING = re.compile(r"(NCCL_\w+) set by environment to (\w+)")
_SAME_EFFECT = {"NCCL_P2P_LEVEL=LOC": "NCCL_P2P_DISABLE=1", "NCCL_IB_DISABLE=1": "NCCL_NET=Socket"}
_IN_THE_ERROR = {
    "plugin": re.compile(r"(?i)plugin|network .{1,40} not found"),
    "bad_index": re.compile("assert|illegal memory"),
}
_EVALUATING = {Place.EVALUATION, Place.EVALUATION_PASS, Place.EVALUATION_BARRIER}


class Remedy(NamedTuple):
    text: str
    code: str | None


@functools.cache
def table() -> configparser.ConfigParser:
    remedies = configparser.ConfigParser(delimiters=["="], comment_prefixes=[";"], interpolation=None)
    remedies.read(Path(__file__).with_suffix(".ini"), encoding="utf-8")
    return remedies


class Remedies:
    def __init__(
        self, attempt: Attempt, finding: Finding, account: Account | None = None, timeout_s: float | None = None
    ) -> None:
        account = account or Account("")
        self.tags = {"any", *_of_the_job(attempt), *_of_the_finding(finding), *_of_the_source(account)}
        self._words = _words(finding, account) | {
            "stall": max(2, round(min(_STALL_S, (timeout_s or 2 * _STALL_S) / 2)))
        }
        self._attempt = attempt

    @functools.cached_property
    def _settings(self) -> set[str]:
        """It takes a pass over the log's notices, and only a row with code needs it."""
        return set(_of_no_use(self._attempt))

    def choose(self, section: str, **more: object) -> Remedy | None:
        """The first row whose tags all hold."""
        rows = (row for key, row in table()[section].items() if all(map(self._holds, key.split())))
        if not (row := next(rows, "")):
            return None
        text, *code = row.format_map(self._words | more).split("\n|")
        untried = (line.removeprefix(" ") for line in code if line.partition("#")[0].strip() not in self._settings)
        return Remedy(" ".join(text.split()), "\n".join(untried) or None)

    def _holds(self, tag: str) -> bool:
        return tag[1:] not in self.tags if tag.startswith("!") else tag in self.tags

    def check(self, cause: Cause) -> str:
        remedy = self.choose(f"{cause.value} check")
        assert remedy
        return remedy.text


def _of_no_use(attempt: Attempt) -> Iterator[str]:
    """The settings that are on already, or that this NCCL does not have."""
    lines = {each.origin.text for each in attempt.events.only(Notice) if each.kind == "nccl_setting"}
    for setting in (f"{match[1]}={match[2]}" for line in lines if (match := _SETTING.search(line))):
        yield _SAME_EFFECT.get(setting, setting)
    version = notice.version if (notice := attempt.notices.get("nccl_version")) else None
    if version and tuple(map(int, version.split("."))) < (2, 24):
        yield "NCCL_CUMEM_HOST_ENABLE=0"


def _of_the_job(attempt: Attempt) -> Iterator[str]:
    yield from attempt.frameworks
    processes = attempt.processes
    holds = {
        "gloo": attempt.uses_gloo,
        "finds_unused": "finds_unused" in attempt.notices,
        "recorded": attempt.is_recorded,
        "part_recorded": attempt.is_recorded and _lacks_a_node(attempt),
        "nccl_debug": not {"nccl_warning", "nccl_setting"}.isdisjoint(attempt.notices)
        or any(p.bus_id for p in processes),
        "crash_stack": any(each.error and each.error.kind == "crash" and each.error.frames for each in processes),
    }
    yield from (tag for tag, is_so in holds.items() if is_so)


def _lacks_a_node(attempt: Attempt) -> bool:
    """A rank that aborts leaves no record, but it leaves a stack."""
    return len(attempt.ranks) < attempt.world_size - 1


def _of_the_finding(finding: Finding) -> Iterator[str]:
    yield from filter(None, (finding.kind, finding.action, finding.outcome))
    yield from ["named"] * bool(finding.culprits or finding.suspects) + ["host"] * bool(_host(finding))
    yield from ["all_ranks"] * finding.all_ranks
    if isinstance(finding, Hang):
        yield from _of_a_hang(finding)
    elif isinstance(finding, Failure):
        yield from _of_an_error(finding.first.event)
        yield from ["earlier_error"] * bool(finding.earlier_error)


def _of_an_error(event: Event) -> Iterator[str]:
    yield "raised"
    yield from (tag for tag, words in _IN_THE_ERROR.items() if words.search(event.origin.text))
    if isinstance(event, Exit) and (signal := fatal_signal(event)):
        yield "sigkill" if signal == _SIGKILL else "own_signal"
    if isinstance(event, Fault) and event.peer:
        yield "peer"
    if isinstance(event, Fault) and event.world_size and (event.joined or 0) > event.world_size:
        yield "too_many"


def _of_a_hang(hang: Hang) -> Iterator[str]:
    yield hang.hypothesis.story.name.lower()
    yield from (clue.name.lower() for clue in hang.hypothesis.clues if hang.hypothesis.points(clue) > 0)
    sides, group = (hang.odd, hang.rest), hang.standoff.group
    holds = {
        "in_evaluation": hang.rest.is_at(_EVALUATING),
        "fsdp": any(side.is_at({Place.SHARD}) for side in sides),
        "first_calls": Clue.FIRST_CALLS in hang.hypothesis.clues,
        "prepared": any(side.is_at({Place.NEW_PASS}) for side in sides),
        "save_call": hang.odd.is_at({Place.SAVE_CALL}),
        "wrapped_forward": hang.odd.is_at({Place.EVALUATION_PASS}),
        "subgroup": group is not None and group.name != DEFAULT_GROUP,
        "has_a_line": any(process.sample for process in hang.odd.processes),
    }
    yield from (tag for tag, is_so in holds.items() if is_so)


def _of_the_source(account: Account) -> Iterator[str]:
    if account.code and account.code.corrected:
        yield "patch" if account.code.patch else "corrected"
        yield from ["breaks"] * dict(account.code.lines)[account.code.guilty_line].endswith("break")
    if hazard := account.hazard:
        yield hazard.code.lower()
        yield from ["sure_hazard"] * hazard.sure
        yield "by_rank" if hazard.selection else "by_own_test"
        yield from ["in_evaluation"] * hazard.in_evaluation
        for reach in hazard.reaches[:1]:
            yield from ["helper"] * (len(reach.chain) > 1) + ["wrapped_forward"] * (reach.role == "buffers")
            yield from ["own_calls"] * any(not each.is_model_pass for each in hazard.reaches)
            yield from ["trains"] * any(each.role == "backward" for each in hazard.reaches)


def _host(finding: Finding) -> str | None:
    hosts = finding.bad_hosts or sorted({each.host for each in finding.culprits or finding.suspects if each.host})
    return hosts[0] if len(hosts) == 1 else None


def _words(finding: Finding, account: Account) -> dict[str, object]:
    named, host, at = finding.culprits or finding.suspects, _host(finding), account.location
    words: dict[str, object] = {
        "rank": who(named) if named else "each rank",
        "host": host
        or (f"the host of {who(named)}" if len(named) == 1 and named[0].rank is not None else "the job's hosts"),
        "at": f" at {at.file.rpartition('/')[2]}:{at.line}" if at else "",
    }
    words["peer"] = getattr(finding.first.event, "peer", None) if isinstance(finding, Failure) else None
    if hazard := account.hazard:
        call = hazard.reaches[0].chain[-1] if hazard.reaches else hazard.place
        words["guard"] = f"{hazard.place.file.rpartition('/')[2]}:{hazard.guard_line}"
        words["call"] = (hazard.reaches[0].name if hazard.reaches else "the call") + frame_in_words(
            (Frame(call.file, call.line, call.function),)
        )
    return words
