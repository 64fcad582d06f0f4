"""Counting each process's COLL lines, communicator by communicator."""

from ..events import NcclCall
from .folding import Folder
from .model import Process, Tally

_TORN = "NCCL's lines are torn, as when processes share one debug file, so their counts mean nothing"


def add_tallies(folder: Folder) -> None:
    attempt = folder.attempt
    if _are_torn(folder):
        attempt.losses.append(_TORN)
        return
    for (process, comm), calls in folder.nccl_calls.items():
        if (name := _shared_name(folder, process, comm)) and (tally := _tally(calls)):
            attempt.tallies.setdefault(name, {}).setdefault(process, tally)


def _are_torn(folder: Folder) -> bool:
    return any(call.nranks is None for calls in folder.nccl_calls.values() for call in calls)


def _shared_name(folder: Folder, process: Process, comm: str | None) -> str | None:
    """Without its Init line the log may have lost its start. With two, the address was reused."""
    inits = folder.communicators.get((process, comm or ""), [])
    if len(inits) != 1:
        return None
    return inits[0].comm_id or ("world" if inits[0].nranks == folder.identities.world.communicator else None)


def _tally(calls: list[NcclCall]) -> Tally | None:
    collectives = [call for call in calls if call.op not in ("Send", "Recv")]
    return Tally(sum(call.stands_for for call in collectives), collectives) if collectives else None
