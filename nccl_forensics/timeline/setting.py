"""Which frameworks and which torch the log shows, so that advice can speak their words."""

from ..events import DumpSignal, Echo, Exit, Fingerprint, Identity, Notice, Stack, StuckWork, WorkStatus
from .model import Attempt

_SAMPLE = 2000
_BY_PATH = {
    "transformers/trainer": "transformers",
    "lightning/": "lightning",
    "deepspeed/": "deepspeed",
    "accelerate/": "accelerate",
    "megatron/": "megatron",
    "/fsdp/": "fsdp",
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
    stacks, versions = set(), set()
    # Every rank runs the same software, so the two ends of a huge job tell as much as all of it.
    events = attempt.events
    for event in events if len(events) <= 2 * _SAMPLE else events[:_SAMPLE] + events[-_SAMPLE:]:
        if isinstance(event, Stack):
            stacks.add(event.frames)
        elif isinstance(event, (StuckWork, WorkStatus, DumpSignal)):
            versions.add(_least_version(event))
        elif isinstance(event, Fingerprint) and event.calls_before is None:
            versions.add((1, 10))
        elif isinstance(event, Echo):
            attempt.uses_gloo |= "gloo/" in event.origin.text or "Gloo.cpp" in event.origin.text
        elif isinstance(event, (Notice, Identity, Exit)):
            kind = event.launcher if isinstance(event, Exit) else event.kind
            attempt.frameworks.update([_BY_KIND[kind]] if kind in _BY_KIND else [])
    files = {frame.file for frames in stacks for frame in frames}
    attempt.frameworks.update(name for part, name in _BY_PATH.items() if any(part in file for file in files))
    if any("v_num=" in progress.origin.text for progress in attempt.progress[-5:]):
        attempt.frameworks.add("lightning")
    attempt.torch_version = max(versions, default=None)
    attempt.uses_gloo &= versions <= {(1, 10)}


def _least_version(event: StuckWork | WorkStatus | DumpSignal) -> tuple[int, int]:
    speaker = event.speaker
    if speaker.group is not None and speaker.group_id is not None:
        return 2, 5
    if speaker.group is not None or (event.origin.clock is not None and speaker.rank is not None):
        return 2, 4
    if speaker.group_id is not None or not isinstance(event, StuckWork):
        return 2, 3
    if speaker.rank is not None:
        return 2, 2
    if event.numel_in is not None:
        return 2, 1
    return (1, 11) if event.seq_num is not None else (1, 8)
