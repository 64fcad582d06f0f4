"""Folding the lines of a job that runs: its set-up, its calls and its steps."""

from ...events import Communicator, Dump, Identity, Issued, Launches, NcclCall, Notice, Progress
from .. import calls
from ..model import DEFAULT_GROUP, UNKNOWN_GROUP
from .folder import Folder

_MAY_PASS = ("stall_suspected", "shell_terminated")


def add_identity(folder: Folder, event: Identity) -> None:
    if event.kind == "group" and event.rank is not None and event.speaker.group_rank is not None:
        name = calls.group_name(event.speaker, folder.numbers_are_guids) or UNKNOWN_GROUP
        folder.group_ranks[name][folder.rank(event.rank)] = event.speaker.group_rank


def add_communicator(folder: Folder, event: Communicator) -> None:
    process = folder.owner(event)
    if event.stage == "Init COMPLETE":
        folder.communicators[process, event.comm].append(event)
    elif event.stage in ("Destroy COMPLETE", "Abort COMPLETE"):
        folder.attempt.closed_communicators = event
    process.gpu = event.gpu if event.gpu is not None else process.gpu
    process.bus_id = event.bus_id or process.bus_id


def add_nccl_call(folder: Folder, event: NcclCall) -> None:
    folder.nccl_calls[folder.owner(event), event.comm].append(event)


def add_issued(folder: Folder, event: Issued) -> None:
    if event.speaker.rank in (None, event.speaker.group_rank):
        folder.owner(event).history.append(calls.from_fingerprint(event, DEFAULT_GROUP))


def add_dump(folder: Folder, event: Dump) -> None:
    folder.dumps[folder.owner(event)] = event


def add_launches(folder: Folder, event: Launches) -> None:
    rank = folder.rank_of_pid(event)
    folder.attempt.launches.append((event, None if rank is None else folder.rank(rank)))


def add_progress(folder: Folder, event: Progress) -> None:
    folder.attempt.progress.append(event)
    if (rank := folder.global_rank(event)) is not None:
        folder.rank(rank).progress.append(event)
    else:
        folder.keep_nameless_progress(event)


def add_notice(folder: Folder, event: Notice) -> None:
    if event.kind in _MAY_PASS and folder.passed(event):
        return
    folder.attempt.notices[event.kind] = event
    if event.kind == "interpreter_exit":
        folder.owner(event).left = event
