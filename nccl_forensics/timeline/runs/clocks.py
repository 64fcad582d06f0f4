"""Comparing clocks that have neither a year nor a zone."""

SLACK = 120
"""In seconds. Nodes' clocks and buffered output can be this far out."""
ZONES = 14 * 3600
"""No zone is further from UTC."""
DAY = 26 * 3600
"""No two zones are further apart."""
YEAR = 366 * 86400


def elapsed(earlier: int, later: int) -> int:
    """The shorter way round the year, so that January follows December."""
    return (later - earlier + YEAR // 2) % YEAR - YEAR // 2
