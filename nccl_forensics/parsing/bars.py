"""Parting a progress bar from what was printed straight after it. A bar ends no line, so the next output joins it."""

import itertools
import re

from .budget import Budget
from .prefixes import read_lead

# tqdm's closing bracket holds a time and a rate.
_BAR_END = re.compile(rb"\[\d{1,4}:\d\d(?::\d\d)?(?:<[\d:?]{1,12})?, [^\]\r/]{1,24}/[^\]\r]{1,300}\](?= {2}| ?\[|\S)")
_LEAD_BYTES = 100
_MAX_BARS = 4


def part_at_bars(line: bytes, budget: Budget) -> list[bytes]:
    """Each bar that was not overdrawn, and then the output after the last, all with the line's wrappers."""
    shown = line.rstrip()
    ends = [match.end() for match in _BAR_END.finditer(shown, shown.rfind(b"\r") + 1)][-_MAX_BARS:]
    if not ends:
        return [line]
    lead_end = read_lead(line[:_LEAD_BYTES], budget)[0].end
    lead_end += lead_end > 0 and line.startswith(b" ", lead_end)  # a wrapper may end in a space
    return [line[: ends[0]], *(line[:lead_end] + line[start:end] for start, end in itertools.pairwise([*ends, None]))]
