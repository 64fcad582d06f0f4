"""Flight-recorder dumps of every version, from pickle or JSON."""

import functools
import itertools
import re
from operator import itemgetter
from typing import Any

from ..events import Dump, DumpedGroup, Entry, Frame, Origin, Speaker

KEPT_ENTRIES = 64
_TAIL_ENTRIES = 200
_RANK_IN_NAME = re.compile(r"(\d{1,9})(?:\.[A-Za-z]\w*)*$")
_FRAME_FIELDS = itemgetter("filename", "line", "name")
_POINT_TO_POINT = re.compile(r"(send|recv) \d+ ?(?:->|<-) ?(\d+)")


def read_pickled_dump(file: str, data: bytes, every_entry: bool = False) -> Dump:
    """Building a ring's old entries takes most of the time, so they are left out where they cannot matter."""
    from .pickles import Pickle

    pickled = Pickle(data)
    if not every_entry and (newest := pickled.load_newest(_TAIL_ENTRIES)) and _tail_tells_all(newest[0]):
        document, left_out = newest
        # The few older entries that had to be loaded would mislead without those between them.
        left_out += len(document["entries"][:-_TAIL_ENTRIES])
        return read_dump(file, document | {"entries": document["entries"][-_TAIL_ENTRIES:]}, left_out=left_out)
    return read_dump(file, pickled.load(), every_entry)


def _tail_tells_all(document: Any) -> bool:
    """A group runs in order, so a finished collective shows that nothing before it is pending."""
    if not isinstance(document, dict) or not document.get("pg_status"):
        return False
    records = document["entries"]
    finished = (each for each in records[-_TAIL_ENTRIES:] if each["state"] == "completed" and each["retired"])
    settled = {each["pg_id"] for each in finished if not each["is_p2p"]}
    status = {int(group_id): _counters(each) for group_id, each in document["pg_status"].items()}
    # The default group needs no entry to tie its status to its name. Sends would upset its counters.
    sends = any(each["pg_id"] == 0 and each["p2p_seq_id"] for each in records)
    if 0 in status and status[0][0] == status[0][1] and not sends:
        settled.add(0)
    return settled >= {*status, *(each["pg_id"] for each in records)}


def read_dump(file: str, document: Any, every_entry: bool = False, left_out: int = 0) -> Dump:
    """Raises on a document that is not shaped like a dump."""
    if isinstance(document, list):  # 2.2 dumps the entries alone
        document = {"entries": document}
    if not {"entries", "pg_config", "pg_status"} & document.keys():
        raise ValueError("not a flight-recorder dump")
    records = document.get("entries") or []
    pending = _pending(records)
    kept = range(len(records))
    if not every_entry:
        # The oldest pending entries are where the GPU stopped, and the CPU may have run far past them.
        oldest = list(itertools.compress(kept, pending))[:KEPT_ENTRIES]
        kept = sorted({*oldest, *kept[-KEPT_ENTRIES:]})  # type: ignore[assignment]
    entries = tuple(_entry(records[index], pending[index]) for index in kept)
    match = _RANK_IN_NAME.search(file)
    text = f"flight recorder, {len(records) + left_out} entries"
    speaker = Speaker(rank=int(match[1]) if match else None)
    overran = bool(records and pending[0] and records[0].get("record_id"))
    groups = _groups(document, records)
    return Dump(Origin(file, None, text), speaker, groups, entries, len(records) + left_out - len(entries), overran)


def _group_name(record: Any) -> str:
    if (group := record.get("process_group")) and group[0] != "":
        return str(group[0])
    # Without a name, only the default group is known to be the same on every rank.
    return f"id {record['pg_id']}" if record["pg_id"] else "0"


def _seq_num(record: Any) -> int:
    return int(record["collective_seq_id"] if "collective_seq_id" in record else record["seq_id"])


def _pending(records: list[Any]) -> list[bool | None]:
    # Nearly all of a ring is finished work, which needs no second look.
    unsettled = (i for i, each in enumerate(records) if each["state"] != "completed" or not each.get("retired", True))
    settled = next(unsettled, len(records))
    pending: list[bool | None] = []
    finished_later: set[int] = set()
    for record in reversed(records[settled:]):
        if record["profiling_name"].startswith("gloo"):
            # Gloo's state never changes, and it retires the work that timed out too.
            pending.append(None if record.get("retired") else True)
        elif record["state"] == "completed" or record["pg_id"] in finished_later:
            # A group runs in order. The members of a batch of sends stay "scheduled" after it completes.
            if record.get("retired", True) and not record.get("is_p2p"):
                finished_later.add(record["pg_id"])
            # Work that blocks while NCCL connects has no event to query yet, and reads as completed but not retired.
            pending.append(False if record.get("retired", True) or record["pg_id"] in finished_later else None)
        else:
            pending.append(True)
    return [False] * settled + pending[::-1]


def _entry(record: Any, pending: bool | None) -> Entry:
    name = record["profiling_name"].partition(":")[2]
    transfer = _POINT_TO_POINT.match(name)
    sizes, dtypes = record.get("input_sizes"), record.get("input_dtypes")
    frames = tuple(map(_FRAME_FIELDS, record.get("frames") or ()))
    created = record.get("time_created_ns", 0) / 1e9 or record.get("time_created_us", 0) / 1e6
    return Entry(
        _group_name(record),
        _seq_num(record),
        transfer[1] if transfer else name,
        tuple(map(int, sizes[0])) if sizes else None,
        str(dtypes[0]) if dtypes else None,
        pending,
        _frames(frames),
        int(transfer[2]) if transfer else None,
        created if 0 < created < 2**33 else None,
        int(record["timeout_ms"]) if "timeout_ms" in record else None,
    )


@functools.lru_cache(4096)
def _frames(innermost_first: tuple[tuple[str, int, str], ...]) -> tuple[Frame, ...]:
    return tuple(Frame(str(file), int(line), str(name)) for file, line, name in reversed(innermost_first))


def _groups(document: Any, records: list[Any]) -> tuple[DumpedGroup, ...]:
    """`pg_config` is keyed by name and `pg_status` by local id, and only the entries join the two."""
    config = {str(name) or "0": each for name, each in (document.get("pg_config") or {}).items()}
    status = {int(group_id): each for group_id, each in (document.get("pg_status") or {}).items()}
    newest = dict(zip(map(itemgetter("pg_id"), records), records, strict=True))
    ids = {_group_name(record): int(group_id) for group_id, record in newest.items()}
    if 0 in status and 0 not in ids.values():
        ids.setdefault("0", 0)
    groups = []
    for name in {**config, **ids}:
        group_id, settings = ids.get(name), config.get(name, {})
        enqueued, completed = _counters(status.pop(group_id, None) if group_id is not None else None)
        if (record := newest.get(group_id)) and record["profiling_name"].startswith("gloo"):
            enqueued, completed = _seq_num(record), None
        elif record and (enqueued is None or record.get("p2p_seq_id")):
            enqueued, completed = _seq_num(record), None  # the status follows sends and receives too
        desc = settings.get("desc") or ((record and record.get("process_group")) or ["", ""])[1]
        ranks = _shared(str(settings["ranks"])) if settings.get("ranks") not in (None, "[]", []) else None
        desc = None if desc in ("", "undefined") else str(desc)
        groups.append(DumpedGroup(name, desc, ranks, group_id, enqueued, completed))
    return (*groups, *(DumpedGroup("", None, None, group_id, *_counters(each)) for group_id, each in status.items()))


def _counters(status: Any) -> tuple[int | None, int | None]:
    if not status:
        return None, None
    return max(0, int(status["last_enqueued_collective"])), max(0, int(status["last_completed_collective"]))


@functools.lru_cache(4096)
def _shared(ranks: str) -> str:
    return ranks
