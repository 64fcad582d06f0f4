"""Which frameworks and which torch the log shows, so that advice can speak their words."""

import re

from ..events import (
    DumpSignal,
    Echo,
    Event,
    EventList,
    Exit,
    Fingerprint,
    Identity,
    Notice,
    Record,
    Stack,
    StuckWork,
    WorkStatus,
)
from .model import Attempt

_SAMPLE = 2000
_TRAINERS_LOG = re.compile(r"\{'(?:eval_)?loss': .*'(?:learning_rate|eval_runtime)': ")
_RELEASE = re.compile(r"(\d{1,3})\.(\d{1,3})")
_FIRST_FINGERPRINTS = 1, 10
_BY_PATH = {
    "transformers/trainer": "transformers",
    "lightning/": "lightning",
    "deepspeed/": "deepspeed",
    "accelerate/": "accelerate",
    "megatron/": "megatron",
    "/fsdp/": "fsdp",
    "strategies/fsdp.py": "fsdp",
    "strategies/deepspeed.py": "deepspeed",
}
_BY_KIND = {
    "trainer_started": "transformers",
    "lightning_member": "lightning",
    "lightning": "lightning",
    "deepspeed_started": "deepspeed",
    "trace_invalidated": "deepspeed",
    "deepspeed": "deepspeed",
    "accelerate_started": "accelerate",
    "megatron_started": "megatron",
    "state_dict_gather": "fsdp",
    "forward_order_changed": "fsdp",
    "lines_folded": "ray",
    "srun": "slurm",
}


def describe_setting(attempt: Attempt) -> None:
    # Every rank runs the same software, so the two ends of a huge job tell as much as all of it.
    events = attempt.events
    sample = events if len(events) <= 2 * _SAMPLE else EventList(events[:_SAMPLE] + events[-_SAMPLE:])
    attempt.frameworks |= _frameworks_in_stacks(sample) | _frameworks_that_speak(sample)
    if any("v_num=" in progress.origin.text for progress in attempt.progress[-5:]):
        attempt.frameworks.add("lightning")
    if any(_TRAINERS_LOG.search(progress.origin.text) for progress in attempt.progress[-5:]):
        attempt.frameworks.add("transformers")
    versions = _least_versions(sample)
    attempt.torch_version = max(versions, default=None)
    attempt.uses_gloo = versions <= {_FIRST_FINGERPRINTS} and any(map(_is_gloos, sample.only(Echo)))
    for record in sample.only(Record):
        attempt.uses_gloo |= record.backend == "gloo"
        if release := _RELEASE.match(record.version):
            attempt.torch_version = int(release[1]), int(release[2])


def _frameworks_in_stacks(events: EventList) -> set[str]:
    paths = "\n".join({frame.file for frames in {stack.frames for stack in events.only(Stack)} for frame in frames})
    return {name for part, name in _BY_PATH.items() if part in paths}


def _frameworks_that_speak(events: EventList) -> set[str]:
    kinds: set[str] = {exit.launcher for exit in events.only(Exit)}
    kinds.update(line.kind for line in events.only(Notice))
    kinds.update(line.kind for line in events.only(Identity))
    return {_BY_KIND[kind] for kind in kinds & _BY_KIND.keys()}


def _is_gloos(echo: Echo) -> bool:
    return "gloo/" in echo.origin.text or "Gloo.cpp" in echo.origin.text


def _least_versions(events: EventList) -> set[tuple[int, int]]:
    versions = set(map(_least_version, events.only(StuckWork, WorkStatus, DumpSignal)))
    if any(fingerprint.calls_before is None for fingerprint in events.only(Fingerprint)):
        versions.add(_FIRST_FINGERPRINTS)
    return versions


def _least_version(event: Event) -> tuple[int, int]:
    speaker = event.speaker
    if speaker.group is not None and speaker.group_id is not None:
        return 2, 5
    if speaker.group is not None or (event.origin.clock is not None and speaker.rank is not None):
        return 2, 4
    if speaker.group_id is not None or not isinstance(event, StuckWork):
        return 2, 3
    return _least_without_a_group(event)


def _least_without_a_group(work: StuckWork) -> tuple[int, int]:
    if work.speaker.rank is not None:
        return 2, 2
    if work.numel_in is not None:
        return 2, 1
    return (1, 11) if work.seq_num is not None else (1, 8)
