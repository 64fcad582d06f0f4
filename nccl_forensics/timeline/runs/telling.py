"""Whether two sets of files are different jobs, and which is the newer. Each sign counts only if both have it."""

import itertools
import re

from .clocks import DAY, SLACK, elapsed
from .signs import Claims, Signs

_LINGERS = 600 + SLACK
"""With dumps on, 2.4 exits a whole heartbeat period after its timeout."""
_COPYING = 10
"""In seconds. Files that were copied together have about the same time."""
_FOLLOWS_A_TIMEOUT = re.compile(r"RuntimeError|torch\.distributed\.")
_STREAM = re.compile(r"(?:out(?:put)?|err(?:or)?)s?$")
_NUMBER = re.compile(r"\d+")


def are_apart(one: Signs, other: Signs) -> bool:
    if _by_id(one, other) or _differ(one.pids, other.pids) or _end_otherwise(one.fates, other.fates):
        return True
    if _ran_side_by_side(one, other):
        return True
    # Each run overwrites the dumps in a folder, and what it leaves of older ones is set aside later.
    return one.is_a_run and other.is_a_run and not one.dump_folders & other.dump_folders and _ran_apart(one, other)


def _ran_side_by_side(one: Signs, other: Signs) -> bool:
    """A sweep's runs each have a folder with one name for the log. A job's nodes do too, but with other ranks in it."""
    if not (one.ended and other.ended and one.ranks == other.ranks > {0} and one.marks.isdisjoint(other.marks)):
        return False
    (folder, _, name), (other_folder, _, other_name) = (signs.name.rpartition("/") for signs in (one, other))
    return name == other_name and _STREAM.sub("", folder) != _STREAM.sub("", other_folder)


def _ran_apart(one: Signs, other: Signs) -> bool:
    if one.first is not None and other.first is not None:
        return _follows(one, other) or _follows(other, one)
    return _written_apart(one, other)


def _differ(one: Claims, other: Claims) -> bool:
    return any(one[key].isdisjoint(other[key]) for key in one.keys() & other.keys())


def _end_otherwise(one: Claims, other: Claims) -> bool:
    """One ending in common shows an excerpt or a copy."""
    shared = one.keys() & other.keys()
    return bool(shared) and all(_contradict(one[rank], other[rank]) for rank in shared)


def _contradict(one: set[object], other: set[object]) -> bool:
    """An error of torch's own may follow a timeout, and an excerpt may hold only one of the two."""
    if set(map(type, one)).isdisjoint(map(type, other)):
        return not any(_FOLLOWS_A_TIMEOUT.match(fate) for fate in one | other if isinstance(fate, str))
    return one.isdisjoint(other)


def _follows(earlier: Signs, later: Signs) -> bool:
    pause = elapsed(earlier.last or 0, later.first or 0)
    if pause <= 0:
        return False
    if pause > DAY or earlier.is_dump or later.is_dump:
        return earlier.ended or _shows_its_start(later)
    # Within a day the clocks may be those of two zones, and a node can outlive another by a whole timeout.
    return earlier.ended and _runs_again(earlier, later, pause)


def _shows_its_start(signs: Signs) -> bool:
    """A timeout shows when its call began."""
    return signs.began is not None or signs.timed_out


def _runs_again(earlier: Signs, later: Signs, pause: int) -> bool:
    if not earlier.ranks.isdisjoint(later.ranks):
        return _shows_its_start(later) or pause > _LINGERS
    return later.began is not None and not (earlier.ranks and later.ranks)


def _written_apart(one: Signs, other: Signs) -> bool:
    if not (one.modified and other.modified) or (one.job_id and other.job_id):
        return False
    older = min(one, other, key=lambda signs: signs.modified or 0)
    return older.ended and abs(one.modified - other.modified) > DAY


def closeness(file: Signs, job: Signs) -> tuple[float, ...]:
    """Greater for the job that the file more likely belongs to."""
    same_id = bool(file.job_id) and file.job_id == job.job_id
    folder = len(shared_folder([file.name, job.name]))
    words = len(_words(file.name) & _words(job.name))
    written = abs(file.modified - job.modified) // SLACK if file.modified and job.modified else 0
    is_beside = file.name.rpartition("/")[0] == job.name.rpartition("/")[0]
    shares_a_mark = not file.marks.isdisjoint(job.marks)
    return same_id, -(_pause(file, job) // SLACK), is_beside, shares_a_mark, folder, words, -written


def shared_folder(names: list[str]) -> str:
    """With its final slash. Names may be URLs or lie in archives, so they are split as text."""
    levels = zip(*(name.split("/")[:-1] for name in names), strict=False)
    return "".join(f"{level[0]}/" for level in itertools.takewhile(lambda level: len(set(level)) == 1, levels))


def _pause(one: Signs, other: Signs) -> int:
    if one.first is None or other.first is None:
        return 0
    return max(0, elapsed(one.last or 0, other.first), elapsed(other.last or 0, one.first))


def _words(name: str) -> set[str]:
    return set(re.split(r"[\W_]+", name))


def compare_age(one: Signs, other: Signs) -> int:
    """Positive if `one` is the newer, and 0 if nothing shows which is."""
    return _by_id(one, other) or _by_clock(one, other) or _by_name(one, other) or _by_file_time(one, other)


def _by_id(one: Signs, other: Signs) -> int:
    return one.job_id - other.job_id if one.job_id and other.job_id else 0


def _by_clock(one: Signs, other: Signs) -> int:
    if one.last is None or other.last is None or (one.is_dump != other.is_dump and not _pause(one, other)):
        return 0
    if one.year and other.year:
        return one.year - other.year or one.last - other.last
    return elapsed(other.last, one.last)


def _by_name(one: Signs, other: Signs) -> int:
    """Names that differ only in their numbers count up, as dates and versions do."""
    if _NUMBER.sub("0", one.name) != _NUMBER.sub("0", other.name):
        return 0
    mine, theirs = (list(map(int, _NUMBER.findall(signs.name))) for signs in (one, other))
    return (mine > theirs) - (mine < theirs)


def _by_file_time(one: Signs, other: Signs) -> int:
    return int((one.modified - other.modified) / _COPYING) if one.modified and other.modified else 0
