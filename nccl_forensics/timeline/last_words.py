"""Giving a nameless traceback or abort to the one rank whose exit it fits."""

from .folding import Folder
from .model import Process


def attribute_by_exit(folder: Folder) -> None:
    attempt = folder.attempt
    if _launchers_share_a_file(folder):
        return
    for code, fits in ((1, _printed_a_traceback), (-6, _printed_an_abort)):
        nameless = [process for process in attempt.unnamed if fits(folder, process)]
        if len(nameless) == 1 and len(owners := _ended_without_a_word(folder, code)) == 1:
            _hand_over(folder, nameless[0], owners[0])


def _launchers_share_a_file(folder: Folder) -> bool:
    files = [exit.origin.file for exit in folder.attempt.exits if exit.launcher == "torchrun"]
    return len(files) > len(set(files))


def _ended_without_a_word(folder: Folder, code: int) -> list[Process]:
    ended = (each for each in folder.attempt.ranks.values() if each.exit and each.exit.exit_code == code)
    return [process for process in ended if not _spoke(folder, process)]


def _spoke(folder: Folder, process: Process) -> bool:
    """faulthandler's stack of an abort says where, and not why."""
    said_why = process.error is not None and process.error.exception != "Aborted"
    return said_why or bool(process.waits) or process in folder.waiting_signs


def _printed_a_traceback(folder: Folder, process: Process) -> bool:
    return process.error is not None or process in folder.wait_stacks


def _printed_an_abort(folder: Folder, process: Process) -> bool:
    return bool(process.echo("size_differs") or (process.faults and not process.error))


def _hand_over(folder: Folder, source: Process, owner: Process) -> None:
    owner.error, owner.faults, owner.echoes = source.error or owner.error, owner.faults + source.faults, source.echoes
    owner.caught += source.caught
    owner.witnessed += source.witnessed
    if source in folder.waiting_signs:
        folder.waiting_signs[owner] = folder.waiting_signs.pop(source)
    if source in folder.wait_stacks:
        folder.wait_stacks[owner] = folder.wait_stacks.pop(source)
    if source in folder.raised:
        folder.raised[owner] += folder.raised.pop(source)
    folder.attempt.unnamed.remove(source)
