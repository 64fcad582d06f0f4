"""Comparing clocks that have neither a year nor a zone."""

SLACK = 120
"""In seconds. Nodes' clocks and buffered output can be this far out."""
ZONES = 14 * 3600
"""No zone is further from UTC."""
DAY = 26 * 3600
"""No two zones are further apart."""
YEAR = 366 * 86400


def elapsed(start: int, end: int) -> int:
    """The shorter way round the year, so that January follows December."""
    return (end - start + YEAR // 2) % YEAR - YEAR // 2


def earlier(one: int | None, other: int | None) -> int | None:
    return other if one is None or (other is not None and elapsed(one, other) < 0) else one


def later(one: int | None, other: int | None) -> int | None:
    return other if one is None or (other is not None and elapsed(one, other) > 0) else one
