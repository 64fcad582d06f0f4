"""Telling text from dumps and other binary files."""

import re

SAMPLE_BYTES = 8192
_NUL_RUN = re.compile(rb"\0{32,}")
_CONTROLS = bytes(set(range(32)) - set(b"\a\b\t\n\f\r\x1b"))
_DUMP_KEYS = (
    b'"pg_config"', b'"profiling_name"', b'"owns_gil"', b'"missing_ranks_count"', b'"nccl_forensics_snapshot"',
    b'"nccl_forensics_record"',
)  # fmt: skip
JSON_START = re.compile(rb'\s*[{\[][\s{\[]*"')


def kind_of(head: bytes) -> str:
    """One of "text", "pickle", "json" and "binary"."""
    if head[:1] == b"\x80" and (head[2:3] in (b"}", b"]") or head[11:12] in (b"}", b"]")):
        return "pickle"
    if JSON_START.match(head) and any(key in head for key in _DUMP_KEYS):
        return "json"
    sample = head[:SAMPLE_BYTES]
    # Processes that share an NCCL debug file leave runs of NUL in what is otherwise text.
    sample = _NUL_RUN.sub(b"", sample) if b"\0" in sample else sample
    return "binary" if len(sample) - len(sample.translate(None, _CONTROLS)) > max(4, len(sample) // 20) else "text"
