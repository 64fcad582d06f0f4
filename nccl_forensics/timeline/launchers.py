"""What a launcher shows by the workers that it signalled."""

from ..events import EventList, Stopped


def count_terminated(events: EventList) -> int:
    living = (line for line in events.only(Stopped) if line.was_alive and line.pid is not None)
    return len({(line.speaker.stream, line.speaker.launcher_pid, line.pid) for line in living})
