"""Finding the files that one log was rotated into."""

import itertools
import re
from collections import defaultdict

from .archives import is_archive
from .kinds import SAMPLE_BYTES, kind_of
from .model import Input
from .streams import as_utf8, plain_name, start_of

_NUMBERED = re.compile(r"(.+)\.(\d{1,4})")
# logrotate's dateext, Python's TimedRotatingFileHandler, and the kubelet.
_DATED = re.compile(r"(.+)[.-](20\d\d-?[01]\d-?[0-3]\d(?:[-_]\d\d(?:-?\d\d){0,2})?)")
_NUMBERS_PROCESSES = re.compile(r"(?:rank|node|worker|task|proc|gpu)$", re.IGNORECASE)


def join_rotated(files: list[Input]) -> list[Input]:
    """A number or date after a name means rotation only beside the file that has the bare name."""
    by_name = {plain_name(item.name): item for item in files}
    numbered: dict[str, dict[int, Input]] = defaultdict(dict)
    dated: dict[str, dict[str, Input]] = defaultdict(dict)
    for name, item in by_name.items():
        if (match := _NUMBERED.fullmatch(name)) and match[1] in by_name:
            numbered[match[1]][int(match[2])] = item
        elif (match := _DATED.fullmatch(name)) and match[1] in by_name:
            dated[match[1]][match[2]] = item
    older = {name: [parts[date] for date in sorted(parts)] for name, parts in dated.items()}
    older |= {name: parts for name in numbered if (parts := _counting_from_one(name, numbered[name]))}
    joined: dict[str, Input] = {}
    taken: set[str] = set()
    # Shorter names first, so that no file is both an older part and the head of a set.
    for name in sorted(older, key=len):
        newest, parts = by_name[name], older[name]
        if newest.name not in taken and not is_archive(newest.name) and all(map(_is_text, [newest, *parts])):
            joined[newest.name] = newest._replace(older=parts, size=sum(part.size for part in [newest, *parts]))
            taken.update(part.name for part in parts)
    return [joined.get(item.name, item) for item in files if item.name not in taken]


def _counting_from_one(name: str, parts: dict[int, Input]) -> list[Input]:
    """Oldest first. Ranks count from 0, and a job's id or a pid continues no count."""
    if 0 in parts or _NUMBERS_PROCESSES.search(name):
        return []
    return [parts[number] for number in itertools.takewhile(parts.__contains__, itertools.count(1))][::-1]


def _is_text(item: Input) -> bool:
    is_stream = item.content is not None and not isinstance(item.content, bytes)
    return is_stream or kind_of(as_utf8(start_of(item, SAMPLE_BYTES), iter(()))[0]) == "text"
