"""The account of a rank's or a machine's own error."""

from ...events import Event, OutOfStep, Stack
from ...timeline import Attempt, site_of
from ..errors import Failure
from ..findings import Cause
from .evidence import Account, Evidence, Location, cite, locate, own_line
from .phrases import frame_in_words, shortened, who

_NOT_IN_THE_CODE = (Cause.GPU_HARDWARE, Cause.TRANSPORT_SETUP, Cause.NETWORK_FAULT, Cause.RENDEZVOUS_FAILURE)


def tell(attempt: Attempt, failure: Failure) -> Account:
    account = Account(_summary(failure), _evidence(attempt, failure))
    account.location = None if failure.cause in _NOT_IN_THE_CODE else _location(failure)
    if error := failure.earlier_error:
        account.summary += f"; a process had raised {(error.exception or '').rpartition('.')[2]}{_message(error)}"
        account.evidence.append(cite(error, "raised before the ranks had joined, and probably why some are missing"))
    return account


def _summary(failure: Failure) -> str:
    if failure.cause is Cause.RENDEZVOUS_FAILURE and failure.culprits:
        return f"the job never started, because {who(failure.culprits)} did not join"
    hosts = f" ({', '.join(failure.bad_hosts[:4])})" if failure.bad_hosts and not failure.culprits else ""
    return f"{_subject(failure)} {failure.first.meaning.what}{_message(failure.first.event)}{hosts}"


def _subject(failure: Failure) -> str:
    """Only the ranks of which the sentence is true: others of this cause may have raised something else."""
    is_the_machines = failure.kind in ("host_out_of_memory", "native_crash") or failure.cause is Cause.GPU_HARDWARE
    if not failure.affected or (is_the_machines and not failure.ranked):
        return "the job"
    alike = failure.alike or failure.ranked
    return (
        "every rank" if failure.all_ranks and len(alike) == len(failure.ranked) else who(alike or failure.affected[:1])
    )


def _message(event: Event) -> str:
    return f": {shortened(event.message, 120)}" if isinstance(event, Stack) and event.message else ""


def _location(failure: Failure) -> Location | None:
    event, process, _ = failure.first
    if isinstance(event, OutOfStep) and process.waits:
        return locate(process.wait.site.user_frames)
    return locate(site_of(process.error.frames).user_frames) if process.error else None


def _evidence(attempt: Attempt, failure: Failure) -> list[Evidence]:
    evidence = [cite(failure.first.event, _on_the_first(failure))]
    if not failure.ranked:
        return evidence
    first, victims = failure.ranked[0], failure.victims(attempt)
    if first.exit and first.exit is not failure.first.event:
        evidence.append(cite(first.exit, f"the launcher saw {who([first])} end"))
    if victims:
        evidence.append(cite(victims[0].wait.event, f"an echo: {who(victims)} only waited"))
    return evidence


def _on_the_first(failure: Failure) -> str:
    error, others = failure.first.process.error, len(failure.alike) - 1
    frames = site_of(error.frames).user_frames if error else ()
    where = f",{frame_in_words(frames)}{own_line(frames)}" if frames else ""
    alike = f"; {others:,} other rank{'s' * (others > 1)} failed too" if others > 0 else ""
    what = "the others gave up waiting" if failure.earlier_error else "the first error that the job did not survive"
    return f"{what}{where}{alike}"
