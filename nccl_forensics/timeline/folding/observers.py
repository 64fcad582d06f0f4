"""The reports of a coordinator that watches all ranks, as Horovod's and Ray Train's do."""

from msgspec.structs import replace

from ...events import Absentees, OutOfStep


def latest_report(rows: list[Absentees]) -> Absentees | OutOfStep:
    """A report has its rows on adjacent lines. If they speak of different calls, each side waits for the other."""
    start = len(rows) - 1
    while start and _is_next_line(rows[start - 1], rows[start]):
        start -= 1
    first, report = rows[start], rows[start:]
    # A row is either a rank with the calls that it lacks, or a call with the ranks that it lacks.
    if len({row.call or row.ranks for row in report}) > 1:
        return OutOfStep(first.origin, first.speaker, "calls_differ")
    return replace(first, ranks=tuple(sorted({rank for row in report for rank in row.ranks})))


def _is_next_line(row: Absentees, following: Absentees) -> bool:
    return row.origin.file == following.origin.file and (row.origin.line or 0) + 1 == following.origin.line
