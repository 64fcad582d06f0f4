"""Hosts and tasks, as launchers print them."""

import functools
import re

_ADDRESS = re.compile(r"[\d.]+$|.*:")


@functools.lru_cache(4096)
def short_host(host: str | None) -> str | None:
    return host if host is None or _ADDRESS.match(host) else host.partition(".")[0]


def expand_tasks(text: str) -> list[int]:
    ranges = [[int(number) for number in part.split("-")] for part in text.split(",")]
    return [task for each in ranges for task in range(each[0], min(each[-1], each[0] + 4096) + 1)]
