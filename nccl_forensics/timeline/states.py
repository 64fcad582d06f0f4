"""Settling each process's host and state."""

from ..events import DumpSignal, Notice
from .folding import Folder
from .model import Attempt, Process, State
from .signals import fatal_signal

_CRASHES = (4, 7, 8, 11)
_SIGKILL, _SIGTERM = 9, 15


def settle_states(folder: Folder) -> None:
    attempt, identities = folder.attempt, folder.identities
    for rank, process in attempt.ranks.items():
        process.host = process.host or identities.ties.hosts.get(rank)
        process.host = attempt.hosts_by_address.get(process.host or "", process.host)
    _spread_hosts(attempt, identities.world.ranks_per_node)
    for process in attempt.processes:
        process.state = _state(process)


def _spread_hosts(attempt: Attempt, ranks_per_node: int | None) -> None:
    if ranks_per_node:
        hosts = {rank // ranks_per_node: process.host for rank, process in attempt.ranks.items() if process.host}
        for rank, process in attempt.ranks.items():
            process.host = process.host or hosts.get(rank // ranks_per_node)
            process.local_rank = rank % ranks_per_node


def _state(process: Process) -> State:
    if process.error:
        return State.RAISED if process.error.kind == "exception" else State.CRASHED
    if process.waits:
        return State.WAITING
    if _died_of_a_signal(process):
        return State.CRASHED
    _note_leaving(process)
    if process.left:
        return State.EXITED
    if _is_seen_alive(process):
        return State.BUSY
    _note_being_stopped(process)
    return State.UNSEEN


def _died_of_a_signal(process: Process) -> bool:
    """A launcher kills the workers that ignore its first signal, and srun those of a step that failed."""
    signal = fatal_signal(process.exit)
    if process.exit and signal == _SIGKILL:
        return not process.stopped and process.exit.launcher != "srun"
    return signal in _CRASHES


def _note_leaving(process: Process) -> None:
    """The best sign is its exit code, then its own word, and last its launcher's silence."""
    if process.exit and process.exit.exit_code == 0:
        process.left = process.exit
    elif process.record and process.record.kind == "left" and not (process.exit and (process.exit.exit_code or 0) > 0):
        process.left = process.record
    elif _said_goodbye(process) and not isinstance(process.left, Notice):
        process.left = process.progress[-1]


def _said_goodbye(process: Process) -> bool:
    return bool(process.progress) and process.progress[-1].activity in ("finished", "exiting")


def _is_seen_alive(process: Process) -> bool:
    """A waiter answers the dump signal too, and only the counters tell it from a rank with nothing pending."""
    return bool(process.sample or process.has_dump or (isinstance(process.alive, DumpSignal) and process.counters))


def _note_being_stopped(process: Process) -> None:
    if process.alive is None and (process.stopped or fatal_signal(process.exit) == _SIGTERM):
        process.alive = process.stopped or process.exit
