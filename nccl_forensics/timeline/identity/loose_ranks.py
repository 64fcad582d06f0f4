"""The word "rank" in a file name or in ordinary output, which may as well be an adapter's or a matrix's."""

import re
from collections import defaultdict

from msgspec.structs import replace

from ...events import Event, EventList, Progress
from ..runs import Segment

_IN_NAME = re.compile(
    r"(?<![a-z])(?<!local[_-])(?<!node[_-])(?:global)?rank[_.-]?(\d{1,7})(?!\d)[^/]*$|(?:^|/)rank[_-]?(\d{1,7})/[^/]*$"
)
_PLAIN_NAME = re.compile(r"(?:^|/)(?:stacks_)?rank[_.-]?\d+[./][^/]*$|globalrank")
_ONE_NODE = 8


def ranks_in_names(files: list[str]) -> dict[str, int]:
    """A name counts if it says nothing but the rank, or if its siblings count up as ranks do."""
    found: dict[str, int] = {}
    for ranks in _numbered_siblings(files):
        counts_up = _counts_up(set(ranks.values()))
        found |= {file: rank for file, rank in ranks.items() if counts_up or _PLAIN_NAME.search(file.lower())}
    return found


def _numbered_siblings(files: list[str]) -> list[dict[str, int]]:
    siblings: dict[str, dict[str, int]] = defaultdict(dict)
    for file in files:
        if match := _IN_NAME.search(file.lower()):
            siblings[re.sub(r"\d+", "", file)][file] = int(match[1] or match[2])
    return list(siblings.values())


def _counts_up(numbers: set[int]) -> bool:
    return len(numbers) > 1 and max(numbers) - min(numbers) < 2 * len(numbers)


def _has_loose_rank(event: Event) -> bool:
    """Torch's own prefix is no loose word."""
    rank = event.speaker.rank
    return type(event) is Progress and rank is not None and f"[rank{rank}]:" not in event.origin.text


def forget_implausible_ranks(segments: list[Segment]) -> None:
    """Ordinary output cannot make the job much larger than everything else shows it to be."""
    loose = _loose_ranks(segments)
    if max(loose, default=0) < (bound := max(_ONE_NODE, 2 * len(loose))):
        return
    bound = max(bound, 2 * _size_shown_otherwise(segments))
    for segment in segments:
        segment.events = EventList(_within(bound, event) for event in segment.events)


def _loose_ranks(segments: list[Segment]) -> set[int]:
    return {e.speaker.rank or 0 for s in segments for e in s.events.only(Progress) if _has_loose_rank(e)}


def _size_shown_otherwise(segments: list[Segment]) -> int:
    others = (event for segment in segments for event in segment.events if not _has_loose_rank(event))
    return max((event.speaker.rank or getattr(event, "world_size", None) or 0 for event in others), default=0)


def _within(bound: int, event: Event) -> Event:
    if _has_loose_rank(event) and (event.speaker.rank or 0) >= bound:
        return replace(event, speaker=event.speaker._replace(rank=None))
    return event
