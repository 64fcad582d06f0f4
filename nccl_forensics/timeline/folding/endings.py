"""Folding faults, and what launchers say of how their workers ended."""

from ...events import Exit, Fault, Kill, Stopped, precedes
from ...reading import MAX_RANKS
from ..identity import expand_tasks, short_host
from ..model import Process
from .folder import Folder


def add_kill(folder: Folder, event: Kill) -> None:
    if not _answers_its_launcher(folder, event):
        folder.attempt.kills.append(event)


def _answers_its_launcher(folder: Folder, kill: Kill) -> bool:
    """A worker's handler reports the SIGTERM with which its own launcher cleans up after a failure."""
    is_a_handlers = kill.kind == "signalled" and kill.signal is None and not folder.attempt.kills
    return is_a_handlers and any(precedes(line, kill) for line in folder.attempt.events.only(Stopped)[:1])


def add_stopped(folder: Folder, event: Stopped) -> None:
    if event.was_alive and (rank := folder.rank_of_pid(event)) is not None:
        process = folder.rank(rank)
        process.stopped = event if event.forced else process.stopped or event


def add_fault(folder: Folder, event: Fault) -> None:
    process = _named_by(folder, event) or folder.lent or folder.owner(event)
    # The machine's own reports stand whenever they were printed.
    if process.rank is None or event.pid is not None or not folder.gave_up(process, event):
        process.faults.append(event)


def _named_by(folder: Folder, fault: Fault) -> Process | None:
    if (rank := folder.rank_of_pid(fault)) is not None:
        return folder.rank(rank)
    rank = fault.rank or 0
    return folder.rank(rank) if fault.kind == "checkpoint_failed" and rank < MAX_RANKS else None


def add_exit(folder: Folder, event: Exit) -> None:
    exits = folder.attempt.exits
    # A summary prints the first failure last, which matters where the log has lost the lines before the summary.
    came_first = event.root_cause and all(each.launcher == "summary" and not each.root_cause for each in exits)
    exits.insert(0 if came_first else len(exits), event)
    for rank in _ranks_that_ended(folder, event):
        if rank is not None and not folder.identities.contradicts(event, rank):
            _end(folder.rank(rank), event)
    if event.launcher == "lightning" and (parent := folder.identities.of_local(event, 0, presume=True)) is not None:
        folder.rank(parent).alive = event  # the node's first process prints this line


def _ranks_that_ended(folder: Folder, exit: Exit) -> list[int | None]:
    identities = folder.identities
    if exit.task_list:
        return [identities.of_task(task, trusted=exit.launcher == "mpi") for task in expand_tasks(exit.task_list)]
    rank = folder.rank_of_pid(exit) if exit.rank is None else exit.rank
    if rank is None and exit.local_rank is not None:
        rank = identities.of_local(exit, exit.local_rank, exit.launcher in ("spawn", "lightning"))
    return [rank]


def _end(process: Process, exit: Exit) -> None:
    process.exit = process.exit if process.exit and exit.launcher == "summary" else exit
    process.pid, process.local_rank = exit.pid or process.pid, exit.local_rank
    if exit.task_list and exit.host and "[" not in exit.host:
        process.host = short_host(exit.host)
