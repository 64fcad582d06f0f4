"""Where an event was printed, and by whom."""

from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec import Struct

# c10d prints no year, so clocks count seconds from the start of a year. It is a leap year so that every date fits.
CLOCK_ZERO = datetime(2000, 1, 1)


STREAM = slice(0, 7)
"""The fields of a speaker that tell one process's lines from another's in a shared file."""


class Origin(Struct, frozen=True, gc=False):
    file: str
    """Names the stream of lines. Rotated files are one."""
    line: int | None
    """Counts from 1 in the order of printing, whatever order the file has. None for a flight-recorder dump."""
    text: str
    clock: int | None = None
    """Whole seconds, because c10d takes the fraction from another clock than the seconds."""
    focus: int = 0
    """Where in `text` the message starts, so that a quote can be trimmed around it."""
    stored_at: tuple[str, int] | None = None
    """The file and line that hold the text, where they are not `file` and `line`: in an export or a wrapped paste."""

    @property
    def place(self) -> tuple[str, int | None]:
        """Where the user finds the line."""
        return self.stored_at or (self.file, self.line)


class Speaker(NamedTuple):
    """The identities in a line's prefixes, as printed. Only `rank` is a global rank."""

    rank: int | None = None
    local_rank: int | None = None
    role: str | None = None
    task: int | None = None
    """A Slurm task or MPI rank: one process, or one whole node."""
    mpi_rank: int | None = None
    host: str | None = None
    pid: int | None = None
    device: int | None = None
    group_rank: int | None = None
    group: str | None = None
    """The group's GUID, which all members share."""
    group_id: int | None = None
    """A per-process counter. Siblings share it, so it cannot join ranks."""
    group_desc: str | None = None
    launcher_pid: int | None = None

    @property
    def stream(self) -> tuple[object, ...]:
        fields: tuple[object, ...] = self
        return fields[STREAM]


NOBODY = Speaker()


def to_clock(moment: datetime) -> int:
    return int((moment.replace(year=CLOCK_ZERO.year, tzinfo=None) - CLOCK_ZERO).total_seconds())


def from_clock(clock: int) -> datetime:
    return CLOCK_ZERO + timedelta(seconds=clock)
