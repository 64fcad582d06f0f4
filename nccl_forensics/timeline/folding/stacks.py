"""Folding tracebacks and stack dumps."""

from ...events import Event, Exit, Fingerprint, Kill, Record, Stack
from ..handlers import before_the_signal
from ..model import Process
from ..sites import site_of
from .exceptions import Role, role_of, seems_uncaught
from .folder import Folder


def owner_of_traceback(folder: Folder, stack: Stack) -> Process | None:
    """A traceback without a prefix belongs to whichever rank its last line names."""
    if site_of(stack.frames).is_launcher:
        return None
    for event in folder.line:
        if not _speaks_of_a_peer(event) and (rank := folder.global_rank(event)) is not None:
            return folder.rank(rank)
    unnamed = folder.attempt.unnamed
    return unnamed[-1] if stack.chained and unnamed and unnamed[-1].error else folder.owner(stack)


def _speaks_of_a_peer(event: Event) -> bool:
    return type(event) is Fingerprint and event.of_peer


def raised_in_handler(folder: Folder, stack: Stack) -> bool:
    """Whether a signal handler raised this, or raised what it is chained to."""
    earlier = folder.last_raised.get(_stream(stack)) if stack.chained else None
    return before_the_signal(stack) is not None or (earlier is not None and earlier[1] is Role.IN_HANDLER)


def _stream(stack: Stack) -> object:
    return stack.origin.file, stack.speaker.stream


def add_stack(folder: Folder, event: Stack) -> None:
    if site_of(event.frames).is_launcher or _is_torchruns_error(event):
        _keep_launchers_error(folder, event)
        return
    process = folder.lent or folder.owner(event)
    if event.kind == "collective":
        _keep_call_site(process if process.waits else folder.last_waiter, event)
    elif event.kind == "crash":
        _keep_crash(process, event)
    elif event.kind == "sample":
        _keep_sample(process, event)
    else:
        _add_traceback(folder, process, event)


def add_record(folder: Folder, record: Record) -> None:
    """Of several ranks that fail in a collective, mp.spawn prints only one."""
    process = folder.owner(record)
    process.record, process.alive = record, process.alive or record
    is_torchs = (record.exception or "").startswith(("RuntimeError", "Dist"))
    if record.kind == "failed" and is_torchs and site_of(record.frames).communicates:
        process.sample = Stack(record.origin, record.speaker, "sample", record.frames, moved=False)


def _is_torchruns_error(stack: Stack) -> bool:
    return stack.exception is not None and stack.exception.endswith("ChildFailedError")


def _keep_launchers_error(folder: Folder, stack: Stack) -> None:
    """Where the lines that say how the workers ended are lost, it still shows that one failed."""
    if _is_torchruns_error(stack) and Exit not in folder.attempt.events.types:
        folder.attempt.exits.append(Exit(stack.origin, stack.speaker, "other"))


def _keep_call_site(waiter: Process | None, stack: Stack) -> None:
    if waiter and waiter.waits:
        waiter.waits[-1].frames = stack.frames


def _add_traceback(folder: Folder, process: Process, stack: Stack) -> None:
    role = Role.IN_HANDLER if folder.in_handler else role_of(stack, folder.line)
    if stack.chained:
        if _continues(folder, stack, role):
            return
        _count_as_caught(process)
    folder.last_raised[_stream(stack)] = stack, role, process
    _add_by_role(folder, process, stack, role)


def _add_by_role(folder: Folder, process: Process, stack: Stack, role: Role) -> None:
    if role is Role.IN_HANDLER:
        if before_the_signal(stack):
            _keep_sample(process, stack)
    elif role is Role.INTERRUPT:
        _add_interrupt(folder, process, stack)
    elif role is Role.WAIT or folder.gave_up(process, stack):
        _add_wait(folder, process, stack)
    else:
        _add_own_error(folder, process, stack)


def _continues(folder: Folder, stack: Stack, role: Role) -> bool:
    """Whether a chained traceback adds nothing to the one that it was raised from."""
    if role is Role.IN_HANDLER or _stream(stack) not in folder.last_raised:
        return False
    first, first_role, owner = folder.last_raised[_stream(stack)]
    if first_role is not Role.OWN:
        return role is Role.OWN and len(folder.line) == 1  # a handler failed, or raised it again in other words
    if stack.exception is not None or folder.raised.get(owner, [])[-1:] != [first]:
        return False
    # The log is cut before the second error's name. That it was raised shows that the first was not swallowed.
    _count_as_fatal(owner, first)
    return True


def _count_as_fatal(process: Process, stack: Stack) -> None:
    process.error, process.caught = stack, [each for each in process.caught if each is not stack]


def _count_as_caught(process: Process) -> None:
    if process.error:
        process.caught.append(process.error)
        process.error = None


def _add_interrupt(folder: Folder, process: Process, stack: Stack) -> None:
    if stack.exception == "KeyboardInterrupt":
        _keep_sample(process, stack)
    # mp.spawn's children get SIGINT when their parent dies, which shows that it was the job that the shell saw end.
    if (line := folder.attempt.notices.get("shell_terminated")) and not folder.attempt.kills:
        folder.attempt.kills.append(Kill(line.origin, line.speaker, "signalled", "SIGTERM"))


def _add_wait(folder: Folder, process: Process, stack: Stack) -> None:
    folder.wait_stacks[process].append(stack)
    folder.waiting_signs[process].append(folder.line[1] if len(folder.line) > 1 else stack)


def _add_own_error(folder: Folder, process: Process, stack: Stack) -> None:
    folder.raised[process].append(stack)
    if seems_uncaught(stack):
        process.error = stack
    elif stack.exception:
        process.caught.append(stack)


def _is_main_thread(stack: Stack) -> bool:
    return bool(stack.frames) and not stack.frames[0].file.endswith(("threading.py", "_recorder/watcher.py"))


def _keep_crash(process: Process, stack: Stack) -> None:
    if not (process.error and process.error.frames) and (_is_main_thread(stack) or not stack.frames):
        process.error = stack


def _keep_sample(process: Process, stack: Stack) -> None:
    if any(frame.function.endswith("excepthook") for frame in stack.frames):
        return  # it had failed already, and this is not where
    if _is_main_thread(stack) and not (process.sample and _tells_more(process.sample, stack)):
        process.sample = before_the_signal(stack) or stack


def _tells_more(known: Stack, new: Stack) -> bool:
    """A snapshot shows whether the rank moved, and a single stack does not.

    Of a moving rank's stacks in one look, one inside a collective shows that the whole job moves.
    """
    if known.origin.file != new.origin.file:
        return known.moved is not None and new.moved is None
    return bool(known.moved) and site_of(known.frames).communicates
