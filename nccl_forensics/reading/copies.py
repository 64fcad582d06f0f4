"""Finding files that were given twice."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable

from . import limits
from .model import Input, Skipped
from .streams import decompressed, opened, plain_name, start_of

_START_BYTES = 2**16
_DOWNLOAD_NUMBER = re.compile(r" ?\(\d{1,3}\)")
# Numbers, the letters that Kubernetes ends a pod's name with, and the roles of a job's pods.
_WHOSE = re.compile(r"-[b-df-hj-np-tv-xz2-9]{5}(?![a-z\d])|\d+|master|worker")


def without_copies(files: list[Input]) -> tuple[list[Input], list[Skipped]]:
    """Only files of one size and unlike names are opened, and only those that start alike are read through."""
    sizes = {item.name: item.size for item in files}
    comparable = (item for item in files if item.size and _can_be_read_twice(item))
    # `gzip -k` leaves job.log.gz beside job.log.
    groups = _suspects(comparable, lambda item: sizes.get(plain_name(item.name), item.size))
    for trait in (lambda item: hash(start_of(item, _START_BYTES)), _checksum):
        groups = [alike for group in groups for alike in _suspects(group, trait)]
    if not groups:
        return files, []
    families = Counter(_family(item) for item in files)
    originals = {copy.name: original for group in groups for copy, original in _copies_in(group, families)}
    skipped = [Skipped(name, f"a copy of {original.name}") for name, original in originals.items()]
    return [item for item in files if item.name not in originals], skipped


def _can_be_read_twice(item: Input) -> bool:
    return item.content is None or isinstance(item.content, bytes)


def _own_name(item: Input) -> str:
    return _DOWNLOAD_NUMBER.sub("", item.name)


def _family(item: Input) -> str:
    """What the files of a job's ranks or nodes have in common. Those can be equal without being copies."""
    return _WHOSE.sub("#", _own_name(item))


def _suspects(files: Iterable[Input], trait: Callable[[Input], Hashable]) -> list[list[Input]]:
    """The groups that share a trait, and have names that could be those of a file and its copy."""
    groups = defaultdict(list)
    for item in files:
        groups[trait(item)].append(item)
    return [
        group
        for group in groups.values()
        if len(group) > 1 and (len(set(map(_family, group))) > 1 or len(set(map(_own_name, group))) < len(group))
    ]


def _checksum(item: Input) -> Hashable:
    import hashlib

    checksum, size = hashlib.sha256(), 0
    try:
        with opened(item) as stored:
            stream = decompressed(item.name, stored)
            while data := stream.read(2**20):
                checksum.update(data)
                if (size := size + len(data)) > item.size * limits.MAX_EXPANSION_RATIO:
                    return item.name
    except Exception:  # the damage is reported when the file's turn comes
        return item.name
    return checksum.digest()


def _copies_in(equal: list[Input], families: Counter[str]) -> Iterable[tuple[Input, Input]]:
    """Each copy with its original. That is the one with the most siblings, and then with the shortest name."""
    ranked = sorted(equal, key=lambda item: (-families[_family(item)], len(item.name)))
    kept: dict[str, Input] = {}
    for item in ranked:
        original = kept.setdefault(_own_name(item), item) if _family(item) == _family(ranked[0]) else ranked[0]
        if original.name != item.name:
            yield item, original
