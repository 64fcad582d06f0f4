"""Parting a log whose line ends became spaces, as they do in a web page without a code block."""

import re

from .lines import Lines

_SHORTEST = 400
_TAG = rb"(?:\[(?:default|rank)\d+\]:|\[[\d,]+\]<std\w+>:|\(\w+ pid=[^()]{1,40}\)) ?"
"""These always start a line. A bare number, as srun prints it, does so only before something else that does."""
_TIME = rb"\[?\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d[\d.,Z]*\]? "
_HEAD = (
    rb"\[[IWEF][\d ]|[IWEF]\d{4} \d|[\w.-]{1,64}:\d+:\d+ \[\d|(?:DEBUG|INFO|WARNING|ERROR|CRITICAL):\w"
    rb"|Traceback \(most|File \"|frame #|terminate called|Exception raised from|During handling of|The above exception"
    rb"|srun: |slurmstepd: |={20}|-{20}|Root Cause |\[\d+\]: time|(?:time|host|rank|exitcode|traceback) : |error_file: "
)
_EXCEPTION = rb"(?<!: )(?:[\w.]{0,80}(?:Error|Exception):|KeyboardInterrupt)(?: |$)"
_PREFIXES = rb"(?:\d{1,5}: |%s|%s){0,4}" % (_TAG, _TIME)
_START = rb"(?<![^ ])(?<! AT )(?<! at )(?<!time : )(?:%s(?:%s|%s|%s)|%s)" % (_PREFIXES, _HEAD, _TAG, _TIME, _EXCEPTION)
_FRAME = rb'(?m)^(File "[^"\n]{1,400}", line \d+, in \S+) (?=\S)'


def parted(lines: Lines) -> Lines:
    """Only a line that is most of the text, and has next to no runs of spaces, is taken for many."""
    middle = len(lines.data) // 2
    start = lines.data.rfind(b"\n", 0, middle) + 1
    end = lines.data.find(b"\n", middle) % (len(lines.data) + 1)
    line = lines.data[start:end]
    if len(line) < max(_SHORTEST, middle) or line.count(b"  ") > len(line) // _SHORTEST or b"\r" in line:
        return lines
    line = re.sub(_START, rb"\n\g<0>", line).replace(b" \n", b"\n").lstrip(b"\n")
    if line.count(b"\n") < 2:
        return lines
    line = re.sub(_FRAME, rb"  \1\n    ", line)
    index = lines.data.count(b"\n", 0, start)
    numbers = [*lines.numbers[:index], *[lines.numbers[index]] * line.count(b"\n"), *lines.numbers[index:]]
    return Lines(lines.data[:start] + line + lines.data[end:], numbers)
